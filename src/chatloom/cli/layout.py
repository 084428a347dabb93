"""Tables, progress bars and shortened text. Nothing that is passed in is read as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from rich.cells import cell_len

from chatloom.cli import terminal

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

    from chatloom.knowledge.records import Progress

_SECONDS_BETWEEN_LINES = 10


def shortened(text: str, length: int) -> str:
    """One line that keeps both ends of the text."""
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length * 2 // 3]} … {line[-(length // 3) :]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], margin: int = 0) -> None:
    """Aligned columns, never wrapped or cut, so that a line can be searched and an id copied."""
    lines = [[" ".join(terminal.plain(str(cell)).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        terminal.say(" " * margin + "  ".join(cells).rstrip(), bold=line is lines[0])


def _bars() -> "Bars":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
    from rich.progress import Progress as Bars

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Bars(*columns, console=Console(stderr=True), transient=True)


@contextmanager
def progress(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that adds to the count. A terminal gets a bar; a log gets a periodic line."""
    if sys.stderr.isatty():
        with _bars() as bars:
            yield partial(bars.advance, bars.add_task(stage, total=total))
        return
    done, last_printed = 0, monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_printed
        done += count
        if monotonic() - last_printed > _SECONDS_BETWEEN_LINES:
            last_printed = monotonic()
            terminal.note(f"{stage}: {done:,} of {total:,}")

    yield advance


@contextmanager
def indexing_progress() -> Iterator[Callable[["Progress"], None]]:
    """A bar for each stage of indexing, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    bars = _bars()

    def show(progress: "Progress") -> None:
        stage = progress.stage.capitalize()
        known = [task.id for task in bars.tasks if task.description == stage]
        task = known[0] if known else bars.add_task(stage, total=progress.total)
        bars.update(task, completed=progress.done, total=progress.total)
        bars.start()

    try:
        yield show
    finally:
        bars.live.stop()
