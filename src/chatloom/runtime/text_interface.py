"""Runs whose input and output are plain text, as at the command line or in a test file."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from chatloom.app import App
from chatloom.dsl.inputs import FILE_TYPES, Input
from chatloom.engine.events import RunResult
from chatloom.errors import InputError
from chatloom.runtime.host import DEFAULT_USER, Host
from chatloom.runtime.run import Run
from chatloom.runtime.runtime import upload
from chatloom.settings import expand_home
from chatloom.store.journal.records import RunRecord
from chatloom.values import File, dumps


def unfilled_text_inputs(app: App, given: Container[str]) -> list[Input]:
    """The free-text inputs that were not given."""
    return [f for f in app.export.inputs if f.type in ("text-input", "paragraph") and f.variable not in given]


def input_for_query(app: App, given: Container[str]) -> Input | None:
    """The input that takes a workflow's query: its only unfilled text input, or only required one."""
    texts = unfilled_text_inputs(app, given)
    choices = texts if len(texts) == 1 else [field for field in texts if field.required]
    return choices[0] if len(choices) == 1 else None


def unknown_inputs(declared: Sequence[Input], given: Mapping[str, Any]) -> str | None:
    """A warning about undeclared inputs. A run ignores them, as Dify does, but they may be typos."""
    names = [field.variable for field in declared]
    if unknown := [name for name in given if name not in names]:
        return f"There is no input `{'`, `'.join(unknown)}`. The inputs are: {', '.join(names) or 'none'}."
    return None


async def start_from_text(
    host: Host,
    app: App,
    query: str,
    inputs: Mapping[str, Any],
    files: Sequence[Path],
    conversation_id: str | None,
    folder: Path = Path(),
) -> Run:
    """All paths, including those of file inputs, are relative to `folder`."""
    if query and not app.export.is_chat:
        if field := input_for_query(app, inputs):
            query, inputs = "", {**inputs, field.variable: query}
        elif app.mode == "workflow":
            names = ", ".join(field.variable for field in app.export.inputs) or "none"
            raise InputError(f"{app.name} is a workflow, so give its inputs by name, not a query: {names}.")
    values = await with_uploads(host, app, app.export.inputs, inputs, folder)
    attached = await upload(host, app, DEFAULT_USER, [folder / expand_home(file) for file in files])
    return await host.start(app, query=query, inputs=values, files=attached, conversation_id=conversation_id)


async def submit_from_text(
    host: Host, app: App, token: str, action: str, inputs: Mapping[str, Any], folder: Path = Path()
) -> Run:
    declared = [Input(**field) for field in (await host.journal.form(token)).form["inputs"]]
    if problem := unknown_inputs(declared, inputs):
        raise InputError(problem)
    values = await with_uploads(host, app, declared, inputs, folder)
    return await host.submit(app, token, action, values, DEFAULT_USER)


async def with_uploads(
    host: Host, app: App, declared: Sequence[Input], given: Mapping[str, Any], folder: Path = Path()
) -> dict[str, Any]:
    """The inputs, with each path that was given for a file input replaced by the stored file."""

    def paths(value: Any) -> Any:
        if isinstance(value, list):
            return [paths(item) for item in value]
        return value if not value or isinstance(value, File) else folder / expand_home(str(value))

    files = {
        f.variable: paths(given[f.variable]) for f in declared if f.type in FILE_TYPES and f.variable in given
    }
    return {**given, **await upload(host, app, DEFAULT_USER, files)}


def result_text(app: App, result: RunResult | RunRecord) -> str:
    """A chat's answer. For a workflow, its one output if that is text; else its outputs as JSON."""
    if app.mode != "workflow":
        return result.answer
    values = list(result.outputs.values())
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return dumps(result.outputs, indent=2) if values else ""
