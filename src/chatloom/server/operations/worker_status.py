"""What the processes of one server know of each other, in shared memory. Each writes only its own slot."""

from collections.abc import MutableSequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """By default a process that serves alone."""

    runs: MutableSequence[int] = field(default_factory=lambda: [0])
    """The number of runs under way in each worker."""
    pids: MutableSequence[int] = field(default_factory=lambda: [0])
    index: int = 0

    @property
    def has_workers(self) -> bool:
        return len(self.runs) > 1

    @property
    def runs_under_way(self) -> int:
        return sum(self.runs)

    def report_runs(self, count: int) -> None:
        self.runs[self.index] = count
