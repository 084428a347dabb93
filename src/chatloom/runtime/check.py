"""What can be known about an export without running it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from chatloom.app import App
from chatloom.dsl.read import UnsupportedExport
from chatloom.errors import ChatloomError, ExportError
from chatloom.models.base import ModelInfo
from chatloom.prompts.loading.advice import advise
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.runtime.model_check import LiveCheck, model_problems, try_models
from chatloom.runtime.typos import typos
from chatloom.services import Overrides, Services, SharedServices
from chatloom.values import dumps

CheckStatus = Literal["ready", "needs-setup", "unsupported", "invalid"]
ProblemKind = Literal["blocker", "setup", "flaw", "advice"]


@dataclass(frozen=True, slots=True)
class Problem:
    """A `blocker` or a `setup` step decides the status. A `flaw` would fail on Dify too, if reached."""

    node: str | None
    message: str
    kind: ProblemKind
    title: str = ""


@dataclass(slots=True)
class Report:
    path: Path
    status: CheckStatus
    problems: list[Problem] = field(default_factory=list)


def check(
    path: Path,
    config_file: Path | None,
    shared: SharedServices,
    also: Callable[[App], Iterable[Problem]] = lambda _: (),
) -> Report:
    """Every problem of an export, plus those that `also` finds. Opens no database, connection or process."""
    try:
        app = App.load(path, config=config_file)
    except ExportError as error:
        status: CheckStatus = "unsupported" if isinstance(error, UnsupportedExport) else "invalid"
        return Report(path, status, [Problem(None, str(error).removeprefix(f"{path}: "), "blocker")])
    except ChatloomError as error:
        return Report(path, "needs-setup", [Problem(None, str(error), "setup")])
    services = Services(app.name, app.export, app.settings, shared)
    misspelt = (Problem(None, typo, "advice") for typo in typos(app))
    problems = list(dict.fromkeys([*problems_of(app, services), *misspelt, *also(app)]))
    kinds = {problem.kind for problem in problems}
    return Report(
        path,
        "unsupported" if "blocker" in kinds else "needs-setup" if "setup" in kinds else "ready",
        problems,
    )


async def check_live(report: Report, config_file: Path | None, overrides: Overrides) -> list[LiveCheck]:
    """Call each model of an export that loads. One that fails becomes a set-up step in its report."""
    try:
        app = App.load(report.path, config=config_file)
    except ChatloomError:
        return []
    shared = SharedServices(None, overrides)
    try:
        checks = await try_models(app, Services(app.name, app.export, app.settings, shared))
    finally:
        await shared.close()
    failed = [Problem(None, result.error, "setup") for result in checks if result.error]
    report.problems += dict.fromkeys(failed)
    if failed and report.status == "ready":
        report.status = "needs-setup"
    return checks


def problems_of(app: App, services: Services) -> Iterator[Problem]:
    """All but the config's typos."""
    try:
        yield from _empty_secrets(app, services)
    except ChatloomError as error:
        yield Problem(None, str(error), "setup")
    for node_id, plan in app.plan.nodes.items():
        found: list[tuple[str | None, ProblemKind]] = [(app.plan.blockers.get(node_id), "blocker")]
        for setup_check in plan.setup_checks:
            try:
                found.append((setup_check(services), "setup"))
            except ChatloomError as error:
                found.append((str(error), "setup"))
        found += model_problems(plan, services)
        found += [(flaw, "flaw") for flaw in plan.flaws]
        found += [(advice, "advice") for advice in plan.advice]
        if plan.prompt:
            budget = services.budget(plan.prompt.settings)
            model = _model(plan.prompt, services) if budget == "auto" else None
            found += [
                (advice, "advice")
                for advice in advise(plan.prompt, budget, model, is_chat=app.export.is_chat)
            ]
        yield from (Problem(node_id, message, kind, plan.spec.title) for message, kind in found if message)
    if not any(plan.spec.type in ("answer", "end") for plan in app.plan.nodes.values()):
        yield Problem(None, "The start leads to no answer or end node, so a run gives nothing.", "flaw")


def _model(prompt: NodePrompt, services: Services) -> ModelInfo | None:
    try:
        return prompt.model_in(services).info
    except ChatloomError:
        return None


def _empty_secrets(app: App, services: Services) -> Iterator[Problem]:
    for variable in app.export.environment:
        if variable.value_type == "secret" and not services.environment[variable.name]:
            line = f'{dumps(variable.name)} = "${{{variable.name.upper()}}}"'
            message = (
                f"The secret `{variable.name}` was exported empty. Add under [env] in chatloom.toml: {line}"
            )
            yield Problem(None, message, "setup")
