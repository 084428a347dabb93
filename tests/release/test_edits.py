"""Edits a copy of the source, to show that the contract refuses what breaks programs and allows growth."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import chatloom
from tests.processes import environment
from tests.release.surface import KINDS

# The kind of line, a pattern, what replaces it in every file, and what the check must then say.
BREAKS = {
    "Excerpt.carried": (
        "python",
        r"(class Excerpt\b.*?\n    )carried:",
        r"\1kept:",
        "Prompt.sources.carried",
    ),
    "Span.origin": ("python", r"(class Span\b.*?\n    )origin:", r"\1source:", "Prompt.spans.origin"),
    "Dropped.preview": (
        "python",
        r"(class Dropped\b.*?\n    )preview:",
        r"\1start:",
        "Prompt.dropped.preview",
    ),
    "default": ("python", r"(\n    carry: [^=]+= )True", r"\1False", "Options(carry) defaults to true"),
    "new argument": ("python", r"(def compile_prompt\(\s*\*,)", r"\1 shop: str,", "(shop) keyword required"),
    "variable": (
        "environment",
        r'(environ.get\()"CHATLOOM_DATABASE_URL"',
        r'\1"CHATLOOM_DB"',
        "environment CHATLOOM_DATABASE_URL",
    ),
    "nested field": ("route", r"\bupload_file_id\b", "upload_id", "/v1/chat-messages files.upload_file_id"),
    "now required": ("route", r'(previous_answer: str) = ""', r"\1", "/compile requires previous_answer"),
    "new field": ("route", r"(\n    )(upload_file_id: )", r"\1shop: str\1\2", "files requires shop"),
    "option": ("command", r'("--port",[^\n]*default=)\d+', r"\g<1>1", "serve --port defaults to"),
    "response key": ("reply", r'"evidence_found":', '"found":', "/compile 200 $.evidence_found is boolean"),
    "json key": ("json", r'"searches":', '"lookups":', "explain $.searches is list"),
}
GROWTH = [
    (r"(def compile_prompt\(\s*\*,)", r"\1 shop: str = '',"),
    (r"(def compile_prompt\(.*?\n    budget: )", r"\1bytes | "),
    (r"(class Dropped\b.*?\n)(\n\n)", r"\1    shop: str = ''\n\2"),
    (r"(\n    )(upload_file_id: )", r"\1shop: str = ''\1\2"),
    (r'"evidence_found":', '"shop": 1, "evidence_found":'),
    (r"\bExcerpt\b", "Quotation"),
]


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(chatloom.__file__).parent, tmp_path / "chatloom", ignore=ignored)


def edit(source, pattern, replacement):
    edits = 0
    for file in source.rglob("*.py"):
        text, count = re.subn(pattern, replacement, file.read_text(encoding="utf-8"), flags=re.DOTALL)
        if count:
            file.write_text(text, encoding="utf-8")
            edits += count
    assert edits, f"The source no longer holds {pattern}: bring this test's pattern up to date."


def check(source, *kinds):
    return subprocess.run(
        [sys.executable, "-m", "tests.release.surface", "--check", *kinds],
        cwd=Path(__file__).parents[2],
        env=environment() | {"PYTHONPATH": str(source.parent)},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(("kind", "pattern", "replacement", "complaint"), BREAKS.values(), ids=list(BREAKS))
def test_a_breaking_edit_is_refused(source, kind, pattern, replacement, complaint):
    edit(source, pattern, replacement)
    checked = check(source, kind)
    complaints = re.findall(r"^(?:gone|new demand): .*", checked.stderr, re.MULTILINE)
    assert checked.returncode == 1
    assert any(complaint in line for line in complaints), checked.stderr


def test_growth_and_moving_a_private_class_are_allowed(source):
    for pattern, replacement in GROWTH:
        edit(source, pattern, replacement)
    (home,) = [
        file for file in source.rglob("*.py") if "\nclass Quotation" in file.read_text(encoding="utf-8")
    ]
    home.rename(home.with_stem("moved"))
    package = ".".join(home.parent.relative_to(source.parent).parts)
    edit(source, rf"from {package}\.{home.stem} import", f"from {package}.moved import")
    checked = check(source, *KINDS)
    assert checked.returncode == 0, checked.stderr
