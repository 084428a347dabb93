"""The code node: runs Python or JavaScript in the sandbox, and checks the result against its outputs."""

from collections.abc import Mapping
from typing import Any, Literal

from chatloom.dsl.section import Binding, Section
from chatloom.dsl.types import canonical, element_type, fits, type_name
from chatloom.engine.frame import MISSING
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError, SetupError
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.offload import copying_size, offload
from chatloom.sandbox import Program
from chatloom.values import clean, redact, to_json

_NULL_WORDS = ("None", "null", "undefined")


class Output(Section):
    type: str
    children: "dict[str, Output] | None" = None


class CodeConfig(Section):
    code: str = ""
    code_language: Literal["python3", "javascript"] = "python3"
    variables: list[Binding] = []
    outputs: dict[str, Output] = {}


@node("code")
def code(config: CodeConfig, plan: NodePlan) -> Step:
    program = Program(config.code_language, config.code)
    settings = plan.app_settings.code
    plan.flaws += program.problems([binding.variable for binding in config.variables])
    plan.setup_checks.append(lambda _: " ".join(program.setup_steps(settings)))
    plan.origins.yields("computed", plan.spec.id)

    async def run(ctx: Context) -> NodeResult:
        given = ctx.read(config.variables)
        inputs = await offload(lambda: to_json(given), copying_size(given))
        refusals: list[str] = []
        try:
            returned = await ctx.turn.services.shared.sandbox.run(program, inputs, settings, refusals.append)
        except NodeError as error:
            if any(word in str(error) for word in _NULL_WORDS):
                raise NodeError(f"{error}{_explain_null_inputs(ctx, config, plan)}") from error
            raise
        try:
            outputs = await offload(lambda: _outputs(returned, config.outputs), copying_size(returned))
        except NodeError as error:
            if not refusals:
                raise
            kind = NodeError if settings.network else SetupError
            raise kind(f"{refusals[0]} After that, {error}") from error
        for refusal in refusals:
            ctx.turn.warn(redact(f"Node {plan.spec}: {refusal}", ctx.turn.services.secrets))
        return NodeResult(outputs)

    return Step(run)


def _outputs(returned: Any, declared: Mapping[str, Output]) -> dict[str, Any]:
    if not isinstance(returned, dict):
        raise NodeError(f"`main` returned {type_name(returned)}, but must return an object of its outputs.")
    return _checked(clean(returned), declared, "")


def _explain_null_inputs(ctx: Context, config: CodeConfig, plan: NodePlan) -> str:
    notes = ""
    for binding in config.variables:
        selector = binding.value_selector
        if ctx.get(selector) is None:
            origin = plan.export.nodes.get(selector[0]) if selector else None
            source = (
                f"`{'.'.join(selector[1:])}` of node {origin}" if origin else str(selector) or "no variable"
            )
            cause = "was skipped or does not give it" if ctx.frame.get(selector) is MISSING else "gave null"
            notes += f"\nThe input `{binding.variable}` was None: it comes from {source}, which {cause}."
    return notes


def _checked(returned: dict[str, Any], declared: Mapping[str, Output], path: str) -> dict[str, Any]:
    if returned.keys() != declared.keys():
        raise NodeError(
            f"the code returned {_names(returned, declared, path)}, but the node declares "
            f"{_names(declared, returned, path)}. Make the two agree."
        )
    return {name: _output(returned[name], output, path + name) for name, output in declared.items()}


def _names(values: Mapping[str, Any], other: Mapping[str, Any], path: str) -> str:
    """The names that `other` lacks, or all of the names if it lacks none."""
    names = [name for name in values if name not in other] or list(values)
    return ", ".join(f"`{path}{name}`" for name in names[:20]) or "nothing"


def _output(value: Any, output: Output, path: str) -> Any:
    if value is None:
        return None
    if (element := element_type(output.type)) and isinstance(value, list):
        each = Output(type=element, children=output.children)
        if element == "number" and None in value:
            raise NodeError(f"the output `{path}` holds null, but the node declares {output.type}.")
        return [_output(item, each, f"{path}[{index}]") for index, item in enumerate(value)]
    if not fits(value, output.type):
        raise NodeError(f"the output `{path}` is {type_name(value)}, but the node declares {output.type}.")
    if isinstance(value, dict) and output.children:
        return _checked(value, output.children, f"{path}.")
    _refuse_mixed_arrays(value, path)
    return int(value) if isinstance(value, bool) and canonical(output.type) == "number" else value


def _refuse_mixed_arrays(value: Any, path: str) -> None:
    """Dify refuses these inside an object, and an app's fail branch may depend on that."""
    if isinstance(value, dict):
        for key, item in value.items():
            _refuse_mixed_arrays(item, f"{path}.{key}")
    elif isinstance(value, list) and value and value[0] is not None:
        if len({float if isinstance(item, int) else type(item) for item in value if item is not None}) > 1:
            raise NodeError(f"the output `{path}` is an array of mixed types. Give its items one type.")
        for index, item in enumerate(value):
            if isinstance(item, dict):
                _refuse_mixed_arrays(item, f"{path}[{index}]")
