"""The code keeps every promise of `surface.txt`, and makes no other."""

import pytest

from tests.release.promises import breaks
from tests.release.surface import KINDS, promised, surface


@pytest.fixture(scope="module")
def present():
    return surface()


def test_nothing_that_was_promised_is_broken(present):
    assert {line.split()[0] for line in promised()} == set(KINDS)
    assert not (broken := breaks(promised(), present)), "\n".join(broken)


def test_nothing_is_made_public_by_accident(present):
    new = sorted(present - promised())
    assert not new, "\n".join(["If these are to be kept for ever: python -m tests.release.surface", *new])


def test_every_route_and_every_json_output_is_observed(present):
    lines = [line.split() for line in present]
    routes = {tuple(words[1:3]) for words in lines if words[0] == "route"}
    answered = {tuple(words[1:3]) for words in lines if words[0] == "reply" and words[3].startswith("2")}
    commands = {tuple(words[1:-1]) for words in lines if words[0] == "command" and words[-1] == "--json"}
    printed = {tuple(words[1 : words.index("$")]) for words in lines if words[0] == "json" and "$" in words}
    assert not (routes - answered) | (commands - printed), "Add a call to tests/release/observed.py"


@pytest.mark.parametrize(
    ("before", "after", "is_kept"),
    [
        ("f(a) keyword required", "f(a) keyword", True),
        ("f(a) keyword required", "f(a) position 0 required", True),
        ("f(a) position 0", "f(a) keyword", False),
        ("f(a) position 0", "f(a) position 1", False),
        ("f(a) keyword", "f(a) keyword required", False),
        ("f(a) is int", "f(a) is float", True),
        ("f(a) is float", "f(a) is int", False),
        ('f(a) is "auto"', "f(a) is str", True),
        ("f(a) is sequence of str", "f(a) is anything", True),
        ("$.error is null", "$.error is text", True),
        ("$.error is null", "$.fault is null", False),
        ("$.total is number", "$.total is text", False),
        ("f requires a", "f a defaults to 1", True),
        ("f a defaults to 1", "f requires a", False),
    ],
)
def test_a_promise_may_be_widened_but_not_narrowed(before, after, is_kept):
    owner = {"f", "f takes fields"}
    assert (not breaks(owner | {before}, owner | {after})) == is_kept
