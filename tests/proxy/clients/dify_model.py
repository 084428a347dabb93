"""The class behind Dify's OpenAI-API-compatible provider. The argument is the base URL."""

import sys

from dify_plugin import OAICompatLargeLanguageModel
from dify_plugin.entities.model import message

model = OAICompatLargeLanguageModel([])
credentials = {"endpoint_url": sys.argv[1], "api_key": "sk-own", "mode": "chat", "context_size": "128000"}
model.validate_credentials("stand-in", credentials)

for stream in (True, False):
    history = []
    for evidence, query in (("The Aurora kettle weighs 1.2 kg.", "The Aurora kettle?"), ("", "它有多重？")):
        history.append(message.UserPromptMessage(content=query))
        system = message.SystemPromptMessage(content=f"Be brief.\n<context>\n{evidence}\n</context>")
        reply = model._invoke(
            "stand-in", credentials, [system, *history], {}, stream=stream, user=f"u{stream}"
        )
        answer = "".join(chunk.delta.message.content for chunk in reply) if stream else reply.message.content
        assert answer == "Seen.", answer
        history.append(message.AssistantPromptMessage(content=answer))
