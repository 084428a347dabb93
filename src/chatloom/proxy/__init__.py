"""Compiles requests to OpenAI's Chat Completions that another program has already laid out.

`chat`, `tags` and `evidence` find the elastic parts of a request, and `compiling` fits them with the
compiler's own steps. These do no I/O. `conversations` finds the earlier turns among stored calls, and
`service` joins it all for `chatloom proxy`, whose HTTP side is in `server/proxy`.
"""

from chatloom.proxy.library import CompiledMessages, compile_messages

__all__ = ["CompiledMessages", "compile_messages"]
