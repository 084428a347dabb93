"""An agent's rounds as the compiler and the model see them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from chatloom.agents.follow_up_fields import FollowUpFields
from chatloom.agents.steps import AgentStep, Round
from chatloom.context.internal import Kept, Part, Source
from chatloom.prompts.filling.filler import KeptByName
from chatloom.prompts.filling.layout import SourcedMessage, count_messages_now

_LEFT_OUT = Part("(omitted)", "template")
_EARLIER_LABEL = Part("From tools used in earlier turns:\n", "template")
_MAX_RANKED_RESULTS = 24
"""Results further back than this are not scored, so that a round's cost does not grow for ever."""
_LONGEST_HINT = 300


@dataclass(slots=True)
class Transcript:
    """Implements `AgentRounds`."""

    name: str
    """The source under which the conversation keeps this agent's results."""
    question: str
    share: int
    """Tokens reserved in a cut request for the newest results, and again for calls whose results were cut."""
    render: Callable[[Round, Sequence[list[Part]]], list[SourcedMessage]]
    parameters: Collection[str]
    """The names of the tools' parameters."""
    earlier: Sequence[Part] = ()
    """The earlier turns' results that a request holds when it is not cut."""
    rounds: list[Round] = field(default_factory=list)
    _follow_up_fields: dict[str, FollowUpFields] = field(default_factory=dict)

    @property
    def steps(self) -> list[AgentStep]:
        return [step for agent_round in self.rounds for step in agent_round.steps]

    @property
    def sources(self) -> list[Source]:
        """Newest first, since a passage that two searches found is shown with the first source."""
        steps = [step for step in reversed(self.steps) if not step.is_short][:_MAX_RANKED_RESULTS]
        return [*(source_of(step, step.name) for step in steps), Source(self.name)]

    @property
    def min_tokens(self) -> Mapping[str, int]:
        """The model has yet to see the newest results, and its next call may rest on them."""
        return {step.name: self.share // len(self._newest) for step in self._newest}

    @property
    def query(self) -> str:
        """The question and the model's last thought, which may name a step that the question does not."""
        hints = [agent_round.thought[-_LONGEST_HINT:] for agent_round in self.rounds[-1:]]
        hints += [key for step in self._newest for key in self._follow_up_fields_of(step).keys]
        return "\n".join(filter(None, [self.question, *hints]))

    @property
    def _newest(self) -> list[AgentStep]:
        return [step for agent_round in self.rounds[-1:] for step in agent_round.steps if not step.is_short]

    def earlier_results(self, kept: KeptByName) -> list[Part]:
        parts = self._current(kept[self.name]) if self.name in kept else self.earlier
        return [_EARLIER_LABEL, *parts] if parts else []

    def messages(self, kept: KeptByName) -> list[SourcedMessage]:
        """A round whose results were cut stays while there is room, so that the model does not repeat it."""
        is_cut = self.name in kept
        shown: list[list[SourcedMessage]] = []
        left = self.share
        for agent_round in reversed(self.rounds):
            results = [self._result(step, kept) if is_cut else _whole(step) for step in agent_round.steps]
            messages = self.render(agent_round, results)
            is_wanted = not (is_cut and shown) or any(
                kept.get(s.name, Kept()).parts for s in agent_round.steps
            )
            if not is_wanted and left >= 0:
                left -= count_messages_now(messages)
            if is_wanted or left >= 0:
                shown.append(messages)
        return [message for messages in reversed(shown) for message in messages]

    def _result(self, step: AgentStep, kept: KeptByName) -> list[Part]:
        if step.is_short:
            return _whole(step)
        chosen = kept.get(step.name, Kept())
        is_new = any(step is other for other in self.rounds[-1].steps)
        return (self._follow_up_fields_of(step).added_to(chosen) if is_new else list(chosen.parts)) or [
            _LEFT_OUT
        ]

    def _follow_up_fields_of(self, step: AgentStep) -> FollowUpFields:
        if step.name not in self._follow_up_fields:
            result = "" if step.observation.passages else step.observation.text
            self._follow_up_fields[step.name] = FollowUpFields.of(
                result, self.parameters, self.share // 2 // len(self._newest)
            )
        return self._follow_up_fields[step.name]

    def _current(self, kept: Kept) -> list[Part]:
        """The earlier turns' results, less those of calls that this turn has made again."""
        repeated = {step.label for step in self.steps if not step.observation.failed}
        stale = iter([data.arguments in repeated for data in kept.data])
        parts = [part for part in kept.parts if not (part.origin == "data" and next(stale, False))]
        return parts if any(part.origin != "template" for part in parts) else []


def source_of(step: AgentStep, name: str) -> Source:
    observation = step.observation
    return Source(name, observation.passages, None if observation.passages else observation.text, step.label)


def _whole(step: AgentStep) -> list[Part]:
    return [Part(step.observation.text, "evidence" if step.observation.passages else "data")]
    return [Part(step.observation.text, "evidence" if step.observation.passages else "data")]
