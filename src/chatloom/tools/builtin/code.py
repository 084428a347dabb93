"""The provider `code`: runs a script in the sandbox and returns what it prints."""

from typing import Any

from chatloom.errors import NodeError
from chatloom.models.base import ToolSpec
from chatloom.sandbox import CodeSettings, Program, Sandbox
from chatloom.tools.base import ToolAction, ToolContext, ToolResult, object_schema

# The sandbox calls `main`, so these wrappers take the script as an input and run it.
_RUNNERS = {
    "python3": """
import contextlib, io, traceback

def main(code):
    printed, error = io.StringIO(), None
    try:
        with contextlib.redirect_stdout(printed):
            exec(compile(code, "<script>", "exec"), {"__name__": "__main__"})
    except SystemExit as stop:
        error = f"it exited with {stop.code}" if stop.code else None
    except MemoryError:
        raise
    except Exception as failure:
        error = "".join(traceback.format_exception(failure, failure, failure.__traceback__.tb_next))[-1500:]
    return {"printed": printed.getvalue(), "error": error}
""",
    "javascript": """
async function main({ code }) {
  let printed = "";
  const show = (value) =>
    typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
  const log = (...values) => { printed += values.map(show).join(" ") + "\\n"; };
  const get = (base, name) => (name === "log" || name === "info" ? log : base[name]);
  try {
    await new (main.constructor)("console", code)(new Proxy(console, { get }));
  } catch (failure) {
    return { printed, error: String(failure) };
  }
  return { printed, error: null };
}
""",
}
_SPELLINGS = {"python": "python3", "js": "javascript"}
_SPEC = ToolSpec(
    "simple_code",
    "Run a Python or JavaScript program and get what it prints.",
    object_schema(
        {
            "language": {"type": "string", "enum": list(_RUNNERS), "default": "python3"},
            "code": {"type": "string"},
        },
        ["code"],
    ),
)


def action(sandbox: Sandbox, settings: CodeSettings) -> ToolAction:
    programs = {language: Program(language, source) for language, source in _RUNNERS.items()}

    async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        language = arguments["language"].strip().lower()
        program = programs.get(_SPELLINGS.get(language, language))
        if program is None:
            raise NodeError(f"its language must be python3 or javascript, not {language}.")
        outcome = await sandbox.run(program, {"code": arguments["code"]}, settings, context.warn)
        if outcome["error"]:
            raise NodeError(outcome["error"])
        return ToolResult(outcome["printed"])

    return ToolAction(_SPEC, run)
