"""Reads a file of conversations as rows with known fields, whatever its format and its columns' names."""

import gzip
import json
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatloom.documents import MAX_BYTES, extract_text, is_spreadsheet
from chatloom.errors import InputError
from chatloom.values import Json, as_text, clean

# For each field, its usual names in order of preference: lower case, without spaces or punctuation.
_NAMES = {
    "conversation": "conversationid conversation sessionid session chatid threadid dialogueid "
    "会话id 对话id 会话编号 会话",
    "id": "messageid id 消息id",
    "query": "query question userquery userquestion usermessage userinput input prompt "
    "问题 用户问题 提问 用户提问 用户输入",
    "answer": "answer response reply assistant botresponse output outputs "
    "回答 回复 答案 ai回答 ai回复 机器人回复",
    "role": "role sender speaker 角色",
    "content": "content text message 内容 消息内容",
    "user": "userid enduser enduserid fromenduserid user 用户id 用户",
    "time": "createdat timestamp datetime date time 创建时间 提问时间 时间 日期",
    "turn": "turn 轮次",
    "status": "status 状态",
    "inputs": "inputs 变量",
    "passages": "retrieverresources passages contexts context 检索结果 引用 参考资料",
    "metadata": "messagemetadata metadata",
    "data": "toolresult tool data 工具结果",
}
_ROLES = {
    **dict.fromkeys(("user", "human", "customer", "用户", "客户"), "query"),
    **dict.fromkeys(("assistant", "ai", "bot", "agent", "助手", "客服", "机器人"), "answer"),
}
_CELL_BREAK = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r"\|( --- \|)+")
_COLUMNS_WANTED = "Name the columns `query` and `answer`, or `role` and `content`, and add `conversation_id`."


@dataclass(frozen=True, slots=True)
class LogRow:
    """One turn."""

    location: str
    """For error messages: the file, and the line or row."""
    fields: Json
    inputs: Json
    """The columns that are named after the app's inputs."""


def read_rows(path: Path, input_names: Collection[str]) -> list[LogRow]:
    """Raises `InputError`."""
    name, data = _contents(path)
    try:
        found = _table(path, name, data) if is_spreadsheet(name) else _json(path, data)
        rows = list(
            _paired(row for location, item in found for row in _turns(location, clean(item), input_names))
        )
    except RecursionError:
        raise InputError(f"{path}: nested too deeply.") from None
    if not rows:
        raise InputError(f"{path}: it holds no turn.")
    return rows


def _contents(path: Path) -> tuple[str, bytes]:
    is_gzip = path.suffix.lower() == ".gz"
    try:
        with gzip.open(path) if is_gzip else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error}).") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 1_000_000} MB. Split it.")
    return path.stem if is_gzip else path.name, data


def _json(path: Path, data: bytes) -> Iterator[tuple[str, Any]]:
    """JSON Lines, a JSON list, or pages of Dify's `/messages`."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise InputError(
            f"{path}: not UTF-8 text. Give a JSONL, CSV or XLSX file, with that ending."
        ) from None
    decoder, between = json.JSONDecoder(strict=False), re.compile(r"\s*+")
    start, end, line = 0, 0, 1
    while (gap := between.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise InputError(f"{path}: not valid JSON ({error}). Give a JSONL, CSV or XLSX file.") from None
        value = (
            value["data"] if isinstance(value, dict) and "has_more" in value and "data" in value else value
        )
        if isinstance(value, list):
            yield from ((f"{path}, line {line}, item {at}", item) for at, item in enumerate(value, 1))
        else:
            yield f"{path}, line {line}", value


def _table(path: Path, name: str, data: bytes) -> Iterator[tuple[str, Json]]:
    """The document reader copes with separators, encodings and titles, and gives Markdown tables."""
    header: list[str] = []
    count, has_header = 0, False
    lines = extract_text(name, data).split("\n")
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        if line.startswith("## "):  # another sheet, which is read only if it has such columns too
            header = []
        if not line.startswith("| ") or _RULE.fullmatch(line):
            continue
        cells = [c.strip().replace("\\|", "|").replace("<br>", "\n") for c in _CELL_BREAK.split(line[1:-1])]
        known = _fields(dict.fromkeys(cells, True))
        could_be_header = "answer" in known or {"role", "content"} <= known.keys()
        if could_be_header and (_RULE.fullmatch(below) or not header or cells == header):
            header, has_header = cells, True
        elif len(cells) == len(header):
            count += 1
            yield f"{path}, record {count}", dict(zip(header, cells, strict=True))
        elif header:
            raise InputError(f"{path}: after record {count} comes a table with other columns. Remove it.")
    if not has_header:
        raise InputError(f"{path}: no row names a column of answers. {_COLUMNS_WANTED}")


def _normalised(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).lower()))


def _fields(item: Json) -> Json:
    given = {_normalised(name): value for name, value in item.items() if value is not None}
    found = {field: [given[n] for n in names.split() if n in given] for field, names in _NAMES.items()}
    fields = {field: values[0] for field, values in found.items() if values}
    if fields.get("time") and "date" in given and "time" in given and len(found["time"]) == 2:
        fields["time"] = f"{given['date']} {given['time']}"
    return fields


def _turns(location: str, item: Any, input_names: Collection[str]) -> Iterator[LogRow]:
    """An item is a turn, a message, or a whole conversation."""
    if not isinstance(item, dict):
        raise InputError(f'{location}: it must be an object, such as {{"query": "…", "answer": "…"}}.')
    fields = _fields(item)
    inner = next((item[name] for name in ("turns", "messages") if isinstance(item.get(name), list)), None)
    if inner is None:
        yield LogRow(location, fields, {name: item[name] for name in input_names if name in item})
        return
    shared = {name: fields[name] for name in ("user", "inputs", "time") if name in fields}
    conversation = fields.get("conversation") or fields.get("id") or location.rpartition(", line ")[2]
    for at, one in enumerate(inner, 1):
        for row in _turns(f"{location}, turn {at}", one, input_names):
            yield LogRow(row.location, shared | row.fields | {"conversation": conversation}, row.inputs)


def _paired(rows: Iterable[LogRow]) -> Iterator[LogRow]:
    """Where each row is one message, a user's messages and the replies to them become one turn."""
    open_turns: dict[str, LogRow] = {}
    for row in rows:
        fields = row.fields
        if "answer" in fields or "role" not in fields:
            yield row
            continue
        side = _ROLES.get(role := as_text(fields["role"]).strip().lower())
        if not side and role not in ("system", "developer", "tool", "function", "系统"):
            raise InputError(f"{row.location}: the role `{role}` is not known. Use `user` and `assistant`.")
        conversation, text = as_text(fields.get("conversation")), _text_of(fields.get("content"))
        turn = open_turns.get(conversation)
        if side == "query" and (turn is None or turn.fields["answer"]):
            turn = open_turns[conversation] = LogRow(
                row.location, fields | {"query": "", "answer": ""}, row.inputs
            )
            yield turn
        if side and turn:  # an opening statement answers nothing
            turn.fields[side] = f"{turn.fields[side]}\n{text}".strip()
            turn.fields.update({name: fields[name] for name in ("passages", "data") if fields.get(name)})


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in content)
    return as_text(content)
