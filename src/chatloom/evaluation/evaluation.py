"""One evaluation from start to end: its settings, its two passes, and the work that it can resume."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from chatloom.app import App
from chatloom.errors import InputError, ModelError
from chatloom.evaluation.checkpoint import Checkpoint
from chatloom.evaluation.judging import JudgedTurn, judge_turn, likely_cost
from chatloom.evaluation.log_files import logged_recordings
from chatloom.evaluation.measuring import MeasuredTurn, measure, replays
from chatloom.evaluation.recordings import Recording, SampleFilter, stored_recordings
from chatloom.evaluation.replay import Replayer, ReplayLibrary, Variant
from chatloom.evaluation.spending import Cap, CappedClient, CapReached, Cost, total
from chatloom.evaluation.words import Phrase
from chatloom.models.base import Model
from chatloom.nodes.plan import build_plan
from chatloom.services import Overrides, SharedServices
from chatloom.settings import Budget, default_database

Advance = Callable[[int], None]
"""A progress callback, given the number of turns just finished."""

_MEASURED, _JUDGED = TypeAdapter(list[MeasuredTurn]), TypeAdapter(JudgedTurn)
_FAILURES_IN_A_ROW = 3


def variants_of(
    app: App, budgets: Sequence[Budget], others: Sequence[Path], models: Sequence[str]
) -> list[Variant]:
    """The first variant is the baseline. `others` are paths of exports and configs."""
    setups: list[tuple[str, App, str | None]] = [("", app, None)]
    setups += [(str(path), _load_variant(app, path), None) for path in others]
    setups += [(model, app, model) for model in models]
    if not budgets:
        return [
            Variant(name or app.path.name, one, one.settings.budget, model, True)
            for name, one, model in setups
        ]
    return [
        Variant(", ".join(filter(None, [name, str(budget or "none")])), one, budget, model)
        for name, one, model in setups
        for budget in (None, *budgets)
    ]


def _load_variant(app: App, path: Path) -> App:
    if path.suffix.lower() == ".toml":
        return App.load(app.path, config=path)
    other = App.load(path, config=app.config)
    if other.export.is_chat != app.export.is_chat:
        raise InputError(f"{path} is a {other.mode} app, so it cannot replay the turns of {app.name}.")
    # The export takes the settings of the app that it would replace, whatever its file is called.
    plan = build_plan(other.export, app.settings)
    return replace(other, settings=app.settings, plan=plan, version=other.version + app.version)


@dataclass(slots=True)
class JudgePlan:
    judge: Model
    spec: str
    turns: list[MeasuredTurn]
    """A seeded sample of the turns that can be judged, as large as the cap is likely to allow."""
    cost: Cost
    """The likely cost of the turns that are not in the checkpoint."""
    possible: int


@dataclass(slots=True)
class Judgement:
    spec: str
    possible: int
    turns: dict[tuple[str, int], JudgedTurn] = field(default_factory=dict)
    """By conversation and turn."""
    failures: list[str] = field(default_factory=list)
    spent: Cost = field(default_factory=Cost)

    @property
    def is_whole(self) -> bool:
        return len(self.turns) == self.possible


class Evaluation:
    def __init__(
        self,
        variants: Sequence[Variant],
        overrides: Overrides,
        sample_filter: SampleFilter,
        log: Path | None,
        *,
        searches: bool,
    ) -> None:
        self.variants, self.app = variants, variants[0].app
        self._filter, self._log, self._searches = sample_filter, log, searches
        location = default_database()
        exists = isinstance(location, str) or location.exists()
        self._shared = shared = SharedServices(location if exists else None, overrides)
        shared.use_providers(self.app.config.for_app(""))
        shared.library = ReplayLibrary(shared.database, lambda spec: shared.providers.embedder(spec))
        self._open_replayers: list[Replayer] = []
        self.recordings: list[Recording] = []
        self.checkpoint = Checkpoint(self._identity(overrides))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for replayer in self._open_replayers:
            await replayer.services.close()
        await self._shared.close()

    async def open(self, *, day_first: bool | None = None) -> None:
        """Finds the turns to replay. Raises `InputError` if there are none."""
        self.replayers = self._replayers(reads_files=False)
        if self._log:
            needs_times = (self._filter.since, self._filter.until) != (None, None)
            found = logged_recordings(self._log, self.app, day_first=day_first, needs_times=needs_times)
        elif not (found := await stored_recordings(self._shared.database, self.app.name)):
            raise InputError(
                f"The store has no conversation of {self.app.name}. Chat with it, bring Dify's over with "
                "`chatloom cutover`, or give a file of them with --log."
            )
        self.recordings = self._filter.of(found)
        if not self.recordings:
            raise InputError(f"None of the {sum(map(len, found)):,} turns is of that user and those dates.")

    def cautions(self) -> Iterator[Phrase]:
        """Warnings about the parts of these variants that a replay cannot exercise."""
        for replayer in self.replayers:
            app, services = replayer.variant.app, replayer.services
            for node_id in sorted(replayer.stand_ins.edited):
                spec = app.export.nodes[node_id]
                if spec.type in ("http-request", "tool") or (
                    spec.type == "knowledge-retrieval" and not self._searches
                ):
                    yield Phrase("edited_node", {"subject": str(spec)})
            for node_plan in app.plan.nodes.values():
                settings, budget = node_plan.settings, services.budget(node_plan.settings)
                if node_plan.prompt and budget:
                    uses = (
                        settings.scorer,
                        settings.evidence_summary.enabled,
                        settings.read_more,
                        app.settings.summary.enabled,
                    )
                    yield from [Phrase("no_helpers")] * any(uses)
                if node_plan.spec.type == "knowledge-retrieval" and not self._searches:
                    yield Phrase("same_passages")

    async def measure(self, advance: Advance) -> list[MeasuredTurn]:
        turns: list[MeasuredTurn] = []
        for recording in self.recordings:
            key = f"{recording.id} {recording.first} {len(recording.times)}"
            if (saved := self.checkpoint.get(key)) is not None:
                turns += _MEASURED.validate_python(saved)
                advance(len(recording))
                continue
            known = len(turns)
            async for turn in measure(recording, self.replayers):
                turns.append(turn)
                advance(1)
            self.checkpoint.save(key, _MEASURED.dump_python(turns[known:]))
        return turns

    def judge_model(self, spec: str) -> Model:
        return self.replayers[0].services.models.from_spec(spec)

    def plan_judging(self, measured: Sequence[MeasuredTurn], spec: str, cap: Cap) -> JudgePlan:
        judge = self.judge_model(spec)
        possible = [t for t in measured if t.cells and all(cell.answer_prompt_tokens for cell in t.cells)]
        plan = JudgePlan(judge, spec, [], Cost(), len(possible))
        for turn in sorted(
            possible, key=lambda turn: self._filter.shuffle_key(f"{turn.conversation} {turn.turn}")
        ):
            if self.checkpoint.get(_key(spec, turn.conversation, turn.turn)) is None:
                cost = total([plan.cost, likely_cost(turn, self.replayers, judge.info)])
                if not cap.allows(cost):
                    break
                plan.cost = cost
            plan.turns.append(turn)
        return plan

    async def judge(self, plan: JudgePlan, cap: Cap, advance: Advance) -> Judgement:
        judgement, client = Judgement(plan.spec, plan.possible), CappedClient(cap)
        wanted: dict[str, set[int]] = {}
        for turn in plan.turns:
            if (saved := self.checkpoint.get(_key(plan.spec, turn.conversation, turn.turn))) is None:
                wanted.setdefault(turn.conversation, set()).add(turn.turn)
            else:
                judgement.turns[turn.conversation, turn.turn] = _JUDGED.validate_python(saved)
                advance(1)
        replayers = self._replayers(reads_files=True)
        recordings = {r.id: r for r in self.recordings}
        failed = 0
        for name, numbers in wanted.items():
            async for number, recorded, replayed in replays(recordings[name], replayers, max(numbers)):
                if number not in numbers:
                    continue
                try:
                    if obstacle := next((one.obstacle for one in replayed if one.obstacle), None):
                        raise ModelError(obstacle.text())
                    judged = await judge_turn(recorded.run.query, replayed, plan.judge, client)
                except CapReached:
                    return judgement
                except ModelError as error:
                    judgement.failures.append(str(error))
                    if (failed := failed + 1) == _FAILURES_IN_A_ROW:
                        return judgement
                else:
                    judgement.turns[name, number], failed = judged, 0
                    self.checkpoint.save(_key(plan.spec, name, number), asdict(judged))
                finally:
                    judgement.spent = client.spent
                    advance(1)
        return judgement

    def replayer(self, variant: Variant, *, reads_files: bool) -> Replayer:
        return Replayer(variant, self.app, self._shared, searches=self._searches, reads_files=reads_files)

    def _replayers(self, *, reads_files: bool) -> list[Replayer]:
        replayers = [self.replayer(variant, reads_files=reads_files) for variant in self.variants]
        self._open_replayers += replayers
        return replayers

    def _identity(self, overrides: Overrides) -> Iterator[bytes]:
        given = version("chatloom"), str(default_database()), self.app.name, overrides, self._searches
        yield repr(given).encode()
        for variant in self.variants:
            yield repr((variant.name, variant.app.version, variant.budget, variant.model)).encode()
        if self._log and self._log.is_file():
            yield repr((self._log.resolve(), self._log.stat().st_size, self._log.stat().st_mtime_ns)).encode()


def _key(judge: str, conversation: str, turn: int) -> str:
    return f"{judge} {conversation} {turn}"
