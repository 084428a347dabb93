"""The human-input node: pauses the run until a person answers its form, or the form expires."""

import re
import secrets
from dataclasses import asdict
from time import time
from typing import Any, Literal

from chatloom.dsl.inputs import Input
from chatloom.dsl.references import Selector, Text
from chatloom.dsl.section import Section
from chatloom.engine.events import Form
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.turn import TIMEOUT_ACTION
from chatloom.values import as_markdown, as_text

_FIELD = re.compile(r"\{\{#\$output\.(\w{1,30})#\}\}")
_SECONDS = {"hour": 3600, "day": 86_400}


class ValueOrVariable(Section):
    """A constant, or a variable's value."""

    type: Literal["constant", "variable"] = "constant"
    selector: list[str] = []
    value: Any = None

    def resolve(self, ctx: Context) -> Any:
        return ctx.get(Selector.parse(self.selector)) if self.type == "variable" else self.value


class FormField(Section):
    output_variable_name: str
    type: str = "paragraph"
    default: ValueOrVariable = ValueOrVariable()
    default_value: str = ""
    option_source: ValueOrVariable = ValueOrVariable()
    allowed_file_types: list[str] = []
    allowed_file_extensions: list[str] = []
    number_limits: int = 0

    def as_input(self, ctx: Context) -> Input:
        return Input(
            variable=self.output_variable_name,
            type=self.type.replace("_", "-"),
            default=as_text(self.default.resolve(ctx)) or self.default_value,
            options=list(map(as_text, self.option_source.resolve(ctx) or ())),
            max_length=self.number_limits,
            allowed_file_types=self.allowed_file_types,
            allowed_file_extensions=self.allowed_file_extensions,
        )


class FormButton(Section):
    id: str
    title: str = ""
    button_style: str = "default"


class HumanInputConfig(Section):
    form_content: Text = Text()
    inputs: list[FormField] = []
    user_actions: list[FormButton] = []
    timeout: float = 36
    timeout_unit: Literal["hour", "day"] = "hour"


@node("human-input")
def human_input(config: HumanInputConfig, plan: NodePlan) -> Step:
    answered_content = config.form_content.split(_FIELD, lambda match: Selector(("$output", match[1])))
    titles = {action.id: action.title for action in config.user_actions}
    plan.handles = [*titles, TIMEOUT_ACTION]

    def new_form(ctx: Context) -> Form:
        return Form(
            token=secrets.token_urlsafe(24),
            node_id=plan.spec.id,
            title=plan.spec.title,
            content=config.form_content.fill(lambda selector: as_markdown(ctx.get(selector))),
            inputs=[field.as_input(ctx).model_dump() for field in config.inputs],
            actions=[action.model_dump() for action in config.user_actions],
            expires_at=time() + config.timeout * _SECONDS[config.timeout_unit],
        )

    async def run(ctx: Context) -> NodeResult:
        form = Form(**ctx.memo(lambda: asdict(new_form(ctx))))
        reply = ctx.turn.reply
        if reply is None or reply.token != form.token:
            raise ctx.pause(form)
        ctx.record.details["expiration_time"] = int(form.expires_at)
        values = ctx.record.inputs = {} if reply.action == TIMEOUT_ACTION else reply.inputs
        content = answered_content.fill(
            lambda s: as_markdown(values.get(s[1]) if s[0] == "$output" else ctx.get(s))
        )
        chosen = {"__action_id": reply.action, "__action_value": titles.get(reply.action, "")}
        return NodeResult(values | chosen | {"__rendered_content": content}, reply.action)

    return Step(run, branches=True)
