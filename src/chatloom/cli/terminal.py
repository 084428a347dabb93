"""The commands' output: results on stdout, the rest on stderr, and control characters escaped."""

import io
import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from chatloom.errors import InputError

INTERRUPTED = 130
"""The exit code after Ctrl-C, as shells have it."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prepare() -> None:
    """Files and pipes get UTF-8. A terminal keeps its encoding, with escapes for other characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # a service may be started with no stdin
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding=None if sys.stdin.isatty() else "utf-8-sig", errors="replace")
    logging.basicConfig(handlers=[_WarningHandler()], format="%(message)s")
    if re.search("[\udc80-\udcff]", "".join(sys.argv[1:])):
        warn(f"An argument is not {sys.getfilesystemencoding()} text. Set the terminal and LANG to UTF-8.")


def plain(text: str) -> str:
    """The text with its control characters spelled out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r", ""))


def say(text: str = "", *, end: str = "\n", colour: str | None = None, bold: bool = False) -> None:
    shown = click.style(plain(text), fg=colour, bold=bold or None) if colour or bold else plain(text)
    click.echo(shown + end, nl=False, color=_colours())


def say_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    click.echo(_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def note(text: str = "", *, colour: str | None = None) -> None:
    click.secho(plain(text), fg=colour, dim=not colour, err=True, color=_colours())


def warn(text: str) -> None:
    click.echo(click.style("Warning: ", fg="yellow") + plain(text), err=True, color=_colours())


def error(text: str) -> None:
    click.echo(click.style("Error: ", fg="red") + plain(text), err=True, color=_colours())


def write_report(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from error


def _colours() -> bool | None:
    """None leaves it to click, which colours only a terminal."""
    return False if os.environ.get("NO_COLOR") else None


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(self.format(record))
