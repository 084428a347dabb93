"""Reads the action in a ReAct reply, in the shapes that models really write."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from chatloom.models.json_reply import find_object, object_at, object_starts
from chatloom.values import as_text, dumps


def _label(name: str) -> re.Pattern[str]:
    """Models put a label in bold, or give it a Chinese colon."""
    return re.compile(rf"(?<![A-Za-z])\*{{0,2}}{name}\*{{0,2}} ?[:：](?:\*\*)?", re.IGNORECASE)


ANSWER = _label("Final[ _]?Answer")
_THOUGHT, _OBSERVATION = _label("Thought"), _label("Observation")
_ACTION, _INPUT = _label("Action"), _label("Action[ _]Input")
_OPENING = re.compile(r"(?:(?:```\w*|<tool_call>|\[)\s*){1,3}\Z")
_LONGEST_OPENING = 60
_NAMED_CALL = re.compile(r"[\s`'\"*]*([\w-]+)[`'\"*]*(.*)", re.DOTALL)
_NAME_KEYS = ("action", "action_name", "tool", "tool_name", "name", "function")
_INPUT_KEYS = ("action_input", "tool_input", "input", "arguments", "parameters", "args", "params")
_WRAPPERS = ("action", "function", "function_call", "tool_call")
_NO_ACTION = ("", "none", "n/a", "null", "无")


class ReactAction(NamedTuple):
    thought: str
    name: str
    arguments: str


def thought_in(text: str) -> str:
    label = _THOUGHT.match(text := text.strip())
    return text[label.end() :].strip() if label else text


def until_observation(text: str) -> str:
    invented = (match for match in _OBSERVATION.finditer(text) if text[match.start() - 1] == "\n")
    return text[: next((match.start() for match in invented), len(text))]


def action_in(text: str, tools: Collection[str]) -> ReactAction | None:
    """An answer may itself be JSON, so an unusual shape counts only if it names one of the tools."""
    text = until_observation(text)
    action = _from_json(text, tools) or _from_lines(text, tools)
    return None if action is None or action.name.lower() in _NO_ACTION else action


def _from_json(text: str, tools: Collection[str]) -> ReactAction | None:
    label, given = _ACTION.search(text), _INPUT.search(text)
    for start in object_starts(text):
        if label and given and label.end() <= given.start() < start:
            break  # This object is the input of an action that is written in lines.
        fields = _fields(object_at(text, start) or {})
        name, value = (
            next((fields[k] for k in keys if k in fields), None) for keys in (_NAME_KEYS, _INPUT_KEYS)
        )
        if not isinstance(name, str):
            continue
        opening = _OPENING.search(text, max(start - _LONGEST_OPENING, 0), start)
        begins = opening.start() if opening else start
        is_labelled = label is not None and label.end() <= begins and not text[label.end() : begins].strip()
        is_usual = next(iter(fields)) == "action" or fields.keys() >= {"action", "action_input"}
        if is_labelled or is_usual or name.strip() in tools or ANSWER.fullmatch(f"{name}:"):
            thought = thought_in(text[: min(label.start(), begins) if label else begins])
            return ReactAction(thought or as_text(fields.get("thought")), name.strip(), as_text(value))
    return None


def _fields(found: dict[str, Any]) -> dict[str, Any]:
    """The fields with their keys in snake case, and those of a wrapped call moved to the top level."""
    fields = {re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower(): value for key, value in found.items()}
    for key in _WRAPPERS:
        if isinstance(fields.get(key), dict):
            inner = _fields(fields.pop(key))
            return fields | inner
    return fields


def _from_lines(text: str, tools: Collection[str]) -> ReactAction | None:
    """`Action:` and `Action Input:`, or `Action:` with a tool's name and whatever follows it."""
    label, given = _ACTION.search(text), _INPUT.search(text)
    if not label:
        return None
    if given and label.end() <= given.start():
        name, written = text[label.end() : given.start()].strip(" \n`'\"*"), text[given.end() :].strip()
    elif (call := _NAMED_CALL.match(text, label.end())) and call[1] in tools:
        name, written = call[1], call[2].strip()
        if written[:1] + written[-1:] in ("()", "[]"):
            written = written[1:-1]
    else:
        return None
    found = None if ANSWER.fullmatch(f"{name}:") else find_object(written)
    return ReactAction(thought_in(text[: label.start()]), name, written if found is None else dumps(found))
