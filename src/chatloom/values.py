"""The values that flow between nodes: JSON plus one file type."""

import json
import math
import mimetypes
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal, Self

Json = dict[str, Any]
FileKind = Literal["image", "document", "audio", "video", "custom"]

UNKNOWN_TYPE = "application/octet-stream"

_FILE_MARK = "__dify__file__"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MEDIA_KINDS: dict[str, FileKind] = {"image": "image", "audio": "audio", "video": "video"}


@dataclass(frozen=True, slots=True)
class File:
    """A file's description. Its bytes are in the store under `id`, or else at `url`."""

    name: str
    kind: FileKind
    mime_type: str
    size: int = -1
    id: str = ""
    url: str = ""
    transfer_method: Literal["local_file", "remote_url", "tool_file"] = "local_file"

    @property
    def extension(self) -> str:
        return PurePosixPath(self.name).suffix.lower() or mimetypes.guess_extension(self.mime_type) or ""

    def to_json(self) -> dict[str, Any]:
        """The attributes under Dify's names, as code nodes, templates and clients see them."""
        return {
            "dify_model_identity": _FILE_MARK,
            "type": self.kind,
            "transfer_method": self.transfer_method,
            "related_id": self.id or None,
            "filename": self.name,
            "extension": self.extension,
            "mime_type": self.mime_type,
            "size": self.size,
            "url": self.url,
            "remote_url": self.url if self.transfer_method == "remote_url" else None,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            data["filename"],
            data["type"],
            data["mime_type"],
            data["size"],
            data["related_id"] or "",
            data["url"],
            data["transfer_method"],
        )


def describes_file(value: Any) -> bool:
    """Whether stored JSON holds a file's attributes, as `File.to_json` writes them."""
    return isinstance(value, dict) and "dify_model_identity" in value


def kind_of(mime_type: str) -> FileKind:
    return _MEDIA_KINDS.get(mime_type.partition("/")[0], "document")


def files_in(value: Any) -> list[File]:
    """The files of a file or file-array value; none for any other."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, File)]


def to_json(value: Any) -> Any:
    """The value as plain JSON data, each file as its attributes."""
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value.to_json() if isinstance(value, File) else value


def dumps(value: Any, indent: int | None = None) -> str:
    """JSON text with non-ASCII left as it is."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=File.to_json)


def as_text(value: Any) -> str:
    """A value as Dify writes it in a prompt, a condition, a URL or a tool's input."""
    if isinstance(value, str):
        return value
    if value is None or value == [] or files_in(value):
        return ""
    if isinstance(value, dict) or (isinstance(value, list) and all(isinstance(v, str) for v in value)):
        return dumps(value)
    return str(value)


def as_markdown(value: Any) -> str:
    """A value as Dify writes it in an answer."""
    if isinstance(value, dict):
        return dumps(value, indent=2)
    if isinstance(value, File):
        return f"{'!' if value.kind == 'image' else ''}[{value.name}]({value.url})"
    if isinstance(value, list):
        return "\n".join(as_markdown(item) if isinstance(item, File) else f"- {item}" for item in value)
    return as_text(value)


def is_deeper_than(value: Any, levels: int) -> bool:
    """Iterative, since its purpose is to guard against deep recursion."""
    level = [value]
    for _ in range(levels + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return False
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """The value with every string in it changed, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_text(key, change): map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(item, change) for item in value]
    return value


def clean_text(text: str) -> str:
    """Drop NULs and replace lone surrogates, which databases and tokenizers reject."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub(lambda match: "" if match[0] == "\0" else "\ufffd", text)


def clean(value: Any) -> Any:
    """The value as it can be stored and sent on. NaN and the infinities, which JSON lacks, become null."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def redact(value: Any, secrets: Collection[str]) -> Any:
    """The value with each secret masked wherever it occurs."""
    if not any(secrets):
        return value
    longest_first = sorted(filter(None, secrets), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, longest_first)))
    return map_text(value, lambda text: pattern.sub("[secret]", text))
