"""How values are written as JSON in the store."""

import json
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_json
from sqlalchemy import JSON, Dialect, TypeDecorator

from chatloom.values import File, clean

_FIELD_OF_A_FILE = b'"transfer_method"'
_SHORTEST_COMPRESSED = 1000
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=File.to_json
).encode


def json_text(value: Any) -> str:
    """Compact JSON. NaN and infinity become null, since PostgreSQL refuses them."""
    # Pydantic's encoder is several times faster, but refuses lone surrogates and misnames a file's fields.
    with suppress(PydanticSerializationError):
        if _FIELD_OF_A_FILE not in (data := to_json(value, inf_nan_mode="null")):
            return data.decode()
    try:
        return _encode(value)
    except ValueError:
        return _encode(clean(value))


class CompressedList(TypeDecorator[list[Any]]):
    """A JSON column that holds a short list as it is, and a long one as a string: base64 of zlib of JSON."""

    impl = JSON
    cache_ok = True

    def process_bind_param(self, value: list[Any] | None, dialect: Dialect) -> Any:
        if not value or len(text := json_text(value)) < _SHORTEST_COMPRESSED:
            return value
        return b64encode(zlib.compress(text.encode(errors="replace"), 1)).decode()

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return json.loads(zlib.decompress(b64decode(value))) if isinstance(value, str) else value
