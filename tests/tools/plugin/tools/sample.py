import os
import time

from dify_plugin import Tool
from dify_plugin.entities.model.message import UserPromptMessage

MODEL = {"provider": "langgenius/openai/openai", "model": "gpt-4o", "mode": "chat"}


class Sample(Tool):
    def _invoke(self, tool_parameters):
        yield from getattr(self, tool_parameters.pop("do"))(**tool_parameters)

    def everything(self, **parameters):
        print("stray output", end="")
        yield self.create_text_message("茶 ")
        yield self.create_link_message("https://example.invalid")
        yield self.create_json_message(parameters)
        yield self.create_blob_message(
            bytes(range(256)) * 400, {"mime_type": "application/pdf", "filename": "a.pdf"}
        )
        yield self.create_image_message("https://example.invalid/cat.jpg?size=1")
        yield self.create_stream_variable_message("story", "once ")
        yield self.create_stream_variable_message("story", "upon")

    def whoami(self, **_):
        seen = {"pid": os.getpid(), "user": self.runtime.user_id, "environment": list(os.environ)}
        yield self.create_json_message(seen | self.runtime.credentials)

    def whereami(self, **_):
        yield self.create_text_message(f"{self.session.app_id} {self.session.conversation_id}")

    def ask(self, **_):
        models, messages = self.session.model, [UserPromptMessage(content="Hello?")]
        yield self.create_text_message(models.llm.invoke(MODEL, messages, stream=False).message.content)
        structured = models.llm_structured_output.invoke(MODEL, messages, {"type": "object"}, stream=False)
        yield self.create_json_message(structured.structured_output)
        yield self.create_variable_message("summary", models.summary.invoke("word " * 50_000, ""))

    def copy(self, paper, **_):
        upload = self.session.file.upload(f"copy of {paper.filename}", paper.blob.upper(), paper.mime_type)
        yield self.create_link_message(upload.preview_url)

    def illustrate(self, **_):
        url = self.session.file.upload("图 (1).png", b"png", "image/png").preview_url
        yield self.create_text_message(f"![]({url})")
        yield self.create_json_message({"pictures": [url]})

    def store(self, count, **_):
        storage = self.session.storage
        storage.set("../key", (storage.get("../key") if storage.exist("../key") else b"") + b"x" * count)
        yield self.create_text_message(storage.get("../key").decode())

    def other_tool(self, **_):
        yield from self.session.tool.invoke_builtin_tool("time", "current_time", {})

    def fail(self, **_):
        raise ValueError(f"bad key {self.runtime.credentials['api_key']}")

    def hang(self, **_):
        time.sleep(600)

    def crash(self, **_):
        os._exit(1)
