"""Runs a file's tests. Their conversations live in memory; only knowledge is read from the user's store."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Any

from chatloom.app import App
from chatloom.call_record import as_records
from chatloom.cases.assertions import Assertion, Failure, scalar_as_text
from chatloom.cases.rubric import grade, model_spec
from chatloom.cases.scripting import ScriptedByNode
from chatloom.cases.suite import CaseTurn, Suite, SuiteCase, read_suite
from chatloom.dsl.inputs import TEXT_TYPES, with_inputs
from chatloom.engine.events import RunResult
from chatloom.errors import InputError, ModelError, SetupError
from chatloom.knowledge.library import Library
from chatloom.knowledge.settings import name_or_folder
from chatloom.models.base import Model
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.runtime.text_interface import result_text, start_from_text, submit_from_text, unknown_inputs
from chatloom.services import Overrides
from chatloom.settings import Budget, default_database, expand_home
from chatloom.store.database.connection import Database
from chatloom.values import dumps


@dataclass(slots=True)
class Verdict:
    """How one test went."""

    number: int
    name: str
    failures: list[Failure] = field(default_factory=list)
    error: str | None = None
    """Why a turn could not be judged. The turns after it were not run."""
    warnings: list[str] = field(default_factory=list)
    prompt_tokens: list[int] = field(default_factory=list)
    """For each turn, over all of its calls."""
    faithful_tokens: list[int] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not (self.failures or self.error)


class Tester:
    def __init__(self, path: Path, config: Path | None, overrides: Overrides) -> None:
        """Reads the file and its app. `overrides` beat the file: a model given there replaces its replies."""
        self.path = path
        self._suite: Suite = read_suite(path)
        app = App.load(path.parent / expand_home(self._suite.app), config=config)
        self.app = replace(app, trial_arm=None)  # a test must not depend on a random arm
        knowledge = self._suite.knowledge and name_or_folder(self._suite.knowledge, path.parent)
        self._overrides = replace(
            overrides,
            budget=overrides.budget or self._suite.budget,
            knowledge=overrides.knowledge or knowledge,
        )
        self._check_nodes()

    def choose(self, only: Sequence[str]) -> list[int]:
        """The numbers of the tests that have one of these numbers, or one of these texts in their name."""
        return [
            number
            for number, case in enumerate(self._suite.tests, 1)
            if not only or any(_is_named(wanted, number, _name(case)) for wanted in only)
        ]

    async def run(self, numbers: Sequence[int], budget: Budget | None = None) -> AsyncIterator[Verdict]:
        overrides = replace(self._overrides, budget=budget or self._overrides.budget)
        async with _isolated_host() as host:
            for number in numbers:
                case, started = self._suite.tests[number - 1], monotonic()
                verdict = Verdict(number, _name(case))
                await self._run_case(host, overrides, case.steps(self._suite.defaults), verdict)
                verdict.seconds = monotonic() - started
                yield verdict

    async def _run_case(
        self, host: Host, overrides: Overrides, steps: Sequence[CaseTurn], verdict: Verdict
    ) -> None:
        last, app = None, self.app
        if overrides.model is None and any(step.summary for step in steps):
            off = app.settings.summary.model_copy(update={"enabled": False})
            app = replace(app, settings=app.settings.model_copy(update={"summary": off}))
        for number, step in enumerate(steps, 1):
            scripted = (
                ScriptedByNode(step.reply, step.replies) if step.reply is not None or step.replies else None
            )
            host.shared.overrides = replace(overrides, model=overrides.model or scripted)
            if step.summary and last and last.conversation_id and app is not self.app:
                await host.journal.save_summary(last.conversation_id, step.summary.text, step.summary.through)
            try:
                last = await (await self._start(host, app, step, last, verdict)).finished()
            except InputError as error:
                verdict.error = f"turn {number}: {error}"
                return
            _count(last, verdict, resumed=bool(step.action))
            if last.status == "failed" and not any(check.is_about_status for check in step.assertions):
                verdict.error = f"turn {number}: {last.error}"
                return
            try:
                failures = [await self._failure(host, check, step, last) for check in step.assertions]
            except (ModelError, SetupError) as error:
                verdict.error = f"turn {number}: {error}"
                return
            verdict.failures += [replace(f, message=f"turn {number}: {f.message}") for f in failures if f]

    async def _failure(
        self, host: Host, check: Assertion, step: CaseTurn, result: RunResult
    ) -> Failure | None:
        answer = result_text(self.app, result)
        if not check.is_rubric:
            return check.failure(result, answer)
        values = {"query": step.query} | step.inputs
        rubric = with_inputs(str(scalar_as_text(check.value)), values)
        question = str(values["query"] or dumps(step.inputs))
        graded = await grade(self._judge(host, check), rubric, question, answer, check.least_score)
        return check.failure_of_grade(graded, answer)

    def _judge(self, host: Host, check: Assertion) -> Model:
        """Never the scripted model, which would grade by the turn's own reply."""
        models = host.services(self.app).models
        if chosen := check.provider or self._suite.judge or self._overrides.model or self.app.settings.model:
            return models.from_spec(model_spec(chosen)) if isinstance(chosen, str) else chosen
        for prompt in (plan.prompt for plan in reversed(self.app.plan.nodes.values()) if plan.prompt):
            return models.get(prompt.model.provider, prompt.model.name)
        raise SetupError("llm-rubric needs a model, and the app names none. Set `judge` in the test file.")

    async def _start(
        self, host: Host, app: App, step: CaseTurn, last: RunResult | None, verdict: Verdict
    ) -> Run:
        folder = self.path.parent
        if step.action:
            if not (last and last.forms):
                raise InputError(f"the action `{step.action}` answers a form, but the run has not paused.")
            form = last.forms[0]
            texts = {entry["variable"] for entry in form.inputs if entry["type"] in TEXT_TYPES}
            return await submit_from_text(
                host, app, form.token, step.action, _as_text(step.inputs, texts), folder
            )
        texts = {entry.variable for entry in app.export.inputs if entry.type in TEXT_TYPES}
        inputs, query = _as_text(step.inputs, texts), step.query
        if "query" in inputs and all(entry.variable != "query" for entry in app.export.inputs):
            as_variable = str(
                scalar_as_text(inputs.pop("query"))
            )  # in promptfoo, a question is one of `vars`
            query = query or as_variable
        verdict.warnings += filter(None, [unknown_inputs(app.export.inputs, inputs)])
        conversation_id = last.conversation_id if last else None
        return await start_from_text(host, app, query, inputs, step.files, conversation_id, folder)

    def _check_nodes(self) -> None:
        """An assertion about a node that is not there could never fail."""
        known = {None, *(name for node in self.app.export.nodes.values() for name in (node.id, node.title))}
        for number, case in enumerate(self._suite.tests, 1):
            for check in (check for step in case.steps(self._suite.defaults) for check in step.assertions):
                if check.node not in known:
                    raise InputError(
                        f"{self.path}: test {number}: {self.app.name} has no node `{check.node}`."
                    )


@asynccontextmanager
async def _isolated_host() -> AsyncIterator[Host]:
    location = default_database()
    knowledge = Database(location if isinstance(location, str) or location.exists() else None)
    try:
        async with Host(None) as host:
            host.shared.library = Library(knowledge, lambda spec: host.shared.providers.embedder(spec))
            yield host
    finally:
        await knowledge.close()


def _count(result: RunResult, verdict: Verdict, *, resumed: bool) -> None:
    if resumed:  # the result holds the calls from before the pause too
        del verdict.prompt_tokens[-1], verdict.faithful_tokens[-1]
    calls = [call for node in result.nodes for call in as_records(node.calls)]
    verdict.prompt_tokens.append(sum(call["tokens"] for call in calls))
    verdict.faithful_tokens.append(sum(call["faithful_tokens"] for call in calls))
    verdict.warnings += result.warnings


def _as_text(inputs: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: scalar_as_text(value) if name in names else value for name, value in inputs.items()}


def _name(case: SuiteCase) -> str:
    first = case.turns[0] if case.turns else case
    texts = (value for value in (case.inputs | first.inputs).values() if isinstance(value, str))
    return " ".join((case.description or first.query or next(texts, "")).split())


def _is_named(wanted: str, number: int, name: str) -> bool:
    return wanted == str(number) if wanted.isdecimal() else wanted.casefold() in name.casefold()
