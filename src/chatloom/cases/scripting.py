"""The scripted model for one turn of a test."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from chatloom.errors import ModelError
from chatloom.models.base import Chunk, Request
from chatloom.prompts.call import calling_node
from chatloom.testing import Script, ScriptedModel

_WHOLE_REPLY = 1_000_000


def caller_name(node_id: str, rounds: Sequence[Sequence[Any]]) -> str:
    """The node's id, and the number of its round in each iteration or loop: `translate#2`."""
    return "".join([node_id, *(f"#{index + 1}" for _, index in rounds)])


class ScriptedByNode:
    """Parallel branches call in no fixed order, so each node may have a script of its own."""

    def __init__(self, default: Script | None, by_node: Mapping[str, Script]) -> None:
        unscripted = ModelError("the test scripts no reply for this call. Add one under `replies`.")
        self._default = ScriptedModel(unscripted if default is None else default, _WHOLE_REPLY)
        self._by_node = {name: ScriptedModel(script, _WHOLE_REPLY) for name, script in by_node.items()}
        self.info = self._default.info

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        node = calling_node.get()
        names = (caller_name(node.node_id, node.rounds), node.node_id, node.title) if node else ()
        model = next((self._by_node[name] for name in names if name in self._by_node), self._default)
        async with aclosing(model.stream(request)) as chunks:
            async for chunk in chunks:
                yield chunk
