"""The template node: renders Jinja over upstream values."""

from chatloom.dsl.section import Binding, Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.sandbox import Template


class TemplateConfig(Section):
    template: str = ""
    variables: list[Binding] = []


@node("template-transform")
def template(config: TemplateConfig, plan: NodePlan) -> Step:
    parsed = Template(config.template)
    plan.setup_checks.append(lambda _: " ".join(parsed.setup_steps(plan.app_settings.code)))
    plan.origins.renders((plan.spec.id, "output"), parsed, config.variables)

    async def run(ctx: Context) -> NodeResult:
        values = ctx.read(config.variables)
        ctx.set_provenance(template_inputs=values)
        return NodeResult({"output": await ctx.turn.services.render(parsed, values)})

    return Step(run)
