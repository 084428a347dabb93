"""Folds the messages that a plugin streams into one result, as Dify's tool node does."""

import base64
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from chatloom.tools.base import ToolFile, ToolResult
from chatloom.tools.plugins.files import FileExchange


class Collector:
    def __init__(self, files: FileExchange) -> None:
        self._files = files
        self._result = ToolResult()
        self._texts: list[str] = []
        self._blobs: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add(self, data: Mapping[str, Any]) -> None:
        message, meta, result = data.get("message") or {}, data.get("meta") or {}, self._result
        match data["type"]:
            case "text":
                self._texts.append(message["text"])
            case "json":
                result.json.append(message["json_object"])
            case "variable":
                name, value = message["variable_name"], message["variable_value"]
                result.variables[name] = (
                    result.variables.get(name, "") + value if message.get("stream") else value
                )
            case "link" | "image" | "image_link" if own := self._files.find(message["text"]):
                result.files.append(own)
            case "link":
                self._texts.append(f"Link: {message['text']}\n")
            case "image" | "image_link":
                result.files.append(_image(message["text"]))
            case "blob":
                result.files.append(_file(meta, base64.b64decode(message["blob"])))
            case "blob_chunk":
                self._blobs[message["id"]] += base64.b64decode(message["blob"])
                if message["end"]:
                    result.files.append(_file(meta, bytes(self._blobs.pop(message["id"]))))

    def result(self) -> ToolResult:
        self._result.text = "".join(self._texts)
        self._result.files += [file for file in self._files.uploads if file not in self._result.files]
        return self._result.relinked(self._files.permanent_links)


def _file(meta: Mapping[str, Any], data: bytes) -> ToolFile:
    return ToolFile.of(meta.get("filename") or meta.get("file_name") or "", meta.get("mime_type") or "", data)


def _image(url: str) -> ToolFile:
    if url.startswith("data:"):
        header, _, encoded = url.removeprefix("data:").partition(",")
        return ToolFile.of("image", header.partition(";")[0], base64.b64decode(encoded))
    name = unquote(urlsplit(url).path)
    guess = ToolFile.of(name, url=url)
    return guess if guess.mime_type.startswith("image/") else ToolFile.of(name, "image/png", url=url)
