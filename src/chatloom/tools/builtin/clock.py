"""The provider `time`. Its replies keep Dify's form, since flows parse them."""

from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from chatloom.errors import NodeError
from chatloom.models.base import ToolSpec
from chatloom.tools.base import Schema, ToolAction, ToolContext, ToolResult, object_schema

_FORMAT = "%Y-%m-%d %H:%M:%S"
_TIME: Schema = {"type": "string", "description": "Such as 2024-01-31 18:30:00"}
_INTEGER: Schema = {"type": "integer"}


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _zone(name: str) -> tzinfo:
    key = name.strip().lower()
    if key == "utc":
        return UTC
    if key not in _zone_names():
        raise NodeError(f'"{name}" is not a time zone such as Asia/Shanghai.')
    return ZoneInfo(_zone_names()[key])


def _moment(text: str, zone: str) -> datetime:
    try:
        moment = datetime.strptime(text.strip(), _FORMAT)
    except ValueError:
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            raise NodeError(f'"{text}" is not a time such as 2024-01-31 18:30:00.') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=_zone(zone))


def current_time(format: str, timezone: str) -> str:
    """The current date and time."""
    try:
        return datetime.now(_zone(timezone)).strftime(format)
    except NodeError:
        return f"Invalid timezone: {timezone}"


def localtime_to_timestamp(localtime: str, timezone: str) -> str:
    """Convert a local time to a Unix timestamp."""
    return str(int(_moment(localtime, timezone).timestamp()))


def timestamp_to_localtime(timestamp: float, timezone: str) -> str:
    """Convert a Unix timestamp, in seconds, to a local time."""
    return datetime.fromtimestamp(timestamp, _zone(timezone)).strftime(_FORMAT)


def timezone_conversion(current_time: str, current_timezone: str, target_timezone: str) -> str:
    """Convert a time from one time zone to another."""
    return _moment(current_time, current_timezone).astimezone(_zone(target_timezone)).strftime(_FORMAT)


def weekday(year: int, month: int, day: int) -> str:
    """The day of the week on which a date falls."""
    try:
        return f"{date(year, month, day):%B {day}, {year} is %A}."
    except (ValueError, OverflowError):
        return f"Invalid date: Year {year}, Month {month}, Day {day}."


def _zone_parameter(default: str) -> Schema:
    return {"type": "string", "description": "An IANA time zone", "default": default}


def _action(function: Callable[..., str], parameters: Mapping[str, Schema], **settings: Schema) -> ToolAction:
    async def run(arguments: dict[str, Any], _: ToolContext) -> ToolResult:
        return ToolResult(function(**{name: arguments[name] for name in (*parameters, *settings)}))

    schema = object_schema(parameters, [name for name in parameters if "default" not in parameters[name]])
    return ToolAction(ToolSpec(function.__name__, function.__doc__ or "", schema), run, settings)


_LOCAL = _zone_parameter("Asia/Shanghai")
ACTIONS = [
    _action(current_time, {}, format={"type": "string", "default": _FORMAT}, timezone=_zone_parameter("UTC")),
    _action(localtime_to_timestamp, {"localtime": _TIME, "timezone": _LOCAL}),
    _action(timestamp_to_localtime, {"timestamp": {"type": "number"}, "timezone": _LOCAL}),
    _action(
        timezone_conversion,
        {"current_time": _TIME, "current_timezone": _LOCAL, "target_timezone": _zone_parameter("Asia/Tokyo")},
    ),
    _action(weekday, {"year": _INTEGER, "month": _INTEGER, "day": _INTEGER}),
]
