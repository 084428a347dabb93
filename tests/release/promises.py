"""Compares the lines of `surface.txt` with the lines that describe the code as it is now."""

import re

_ARGUMENT = re.compile(r"(?P<name>(?P<owner>.+)\(\w+\)) (keyword|position \d+) required")
_FIELD = re.compile(r"(?P<owner>.+) requires \S+")
_WIDER = {r"\bint$": "float", r'"[^"]*"$': "str"}


def breaks(promised, present):
    """What a program that relies on the promised lines would trip over."""
    present_paths = {line.partition(" is ")[0] for line in present}
    gone = [line for line in promised - present if not _still_holds(line, present, present_paths)]
    demands = [line for line in present - promised if _is_new_demand(line, promised)]
    return [f"gone: {line}" for line in sorted(gone)] + [f"new demand: {line}" for line in sorted(demands)]


def _still_holds(line, present, present_paths):
    """Whether the code now allows more than the line says."""
    if _FIELD.fullmatch(line):
        return True  # the field has a line of its own
    if argument := re.fullmatch(r"(.+\(\w+\)) (keyword|position \d+)( required)?", line):
        name, place, required = argument.groups("")
        places = [place, *(f"position {n}" for n in range(50) if place == "keyword")]
        return any(f"{name} {place}{end}" in present for place in places for end in ("", required))
    path, _, kind = line.partition(" is ")
    if kind == "null":
        return path in present_paths
    wider = {"anything", *(re.sub(narrow, wide, kind) for narrow, wide in _WIDER.items())}
    return bool(kind) and any(f"{path} is {kind}" in present for kind in wider)


def _is_new_demand(line, promised):
    """A function, route or table that is itself new may require what it likes."""
    if argument := _ARGUMENT.fullmatch(line):
        return argument["owner"] in promised and f"{argument['name']} keyword required" not in promised
    field = _FIELD.fullmatch(line)
    return bool(field) and f"{field['owner']} takes fields" in promised
