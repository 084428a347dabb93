"""The model of a test's turn."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from chatloom.errors import ModelError
from chatloom.models.base import Chunk, Request
from chatloom.prompts.call import caller
from chatloom.testing import Script, ScriptedModel

_WHOLE_REPLY = 1_000_000


def caller_name(node_id: str, rounds: Sequence[Sequence[Any]]) -> str:
    """The node's id, and the number of its round in each iteration or loop: `translate#2`."""
    return "".join([node_id, *(f"#{index + 1}" for _, index in rounds)])


class ScriptedByNode:
    """Parallel branches call in no fixed order, so each node may have a script of its own."""

    def __init__(self, for_any: Script | None, by_node: Mapping[str, Script]) -> None:
        unscripted = ModelError("the test scripts no reply for this call. Add one under `replies`.")
        self._for_any = ScriptedModel(unscripted if for_any is None else for_any, _WHOLE_REPLY)
        self._by_node = {name: ScriptedModel(script, _WHOLE_REPLY) for name, script in by_node.items()}
        self.info = self._for_any.info

    async def stream(self, request: Request) -> AsyncGenerator[Chunk, None]:
        node = caller.get()
        names = (caller_name(node.node_id, node.rounds), node.node_id, node.title) if node else ()
        model = next((self._by_node[name] for name in names if name in self._by_node), self._for_any)
        async with aclosing(model.stream(request)) as chunks:
            async for chunk in chunks:
                yield chunk
