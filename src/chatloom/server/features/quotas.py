"""Enforces the quotas of visitors, addresses, keys and apps. The counts are rows, so replicas share them."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from hashlib import sha256
from time import time
from typing import NamedTuple

from sqlalchemy import Connection

from chatloom.config import AppSettings
from chatloom.errors import StoreError
from chatloom.models.base import Usage
from chatloom.runtime.host import Host
from chatloom.runtime.run import Run
from chatloom.server.http.errors import ApiError
from chatloom.server.settings import MEGABYTE
from chatloom.store.features import counters

Limits = Mapping[str, Mapping[str, float]]
"""By scope (visitor, address, key or app), and then by the setting's name."""

PUBLIC_DEFAULTS: Limits = {
    "visitor": {
        "requests_per_minute": 20,
        "message_characters": 4000,
        "tokens_per_day": 500_000,
        "upload_mb_per_day": 100,
    },
    "address": {"requests_per_minute": 60, "tokens_per_day": 2_000_000, "upload_mb_per_day": 300},
    "key": {"requests_per_minute": 600},
    "app": {"requests_per_minute": 1200, "tokens_per_day": 20_000_000, "upload_mb_per_day": 5000},
}
_READS_PER_REQUEST = 20
_DAY = 86_400

log = logging.getLogger(__name__)

_current_meter: ContextVar["Meter | None"] = ContextVar("meter", default=None)
"""The meter to charge. A run's task inherits it from its request, as do workflows that the run calls."""


def limits_of(settings: AppSettings) -> Limits:
    """The app's quotas, without those that are turned off."""
    limits = {}
    for scope, quota in settings.quotas:
        merged = {
            **(PUBLIC_DEFAULTS[scope] if settings.public else {}),
            **quota.model_dump(exclude_unset=True),
        }
        limits[scope] = {name: maximum for name, maximum in merged.items() if maximum}
    if requests := limits["address"].get("requests_per_minute"):
        limits["address"]["reads_per_minute"] = requests * _READS_PER_REQUEST
    return {scope: limit for scope, limit in limits.items() if limit}


class _Counter(NamedTuple):
    name: str
    scope: str
    setting: str
    maximum: float

    def new_expiry(self) -> float:
        """A minute starts with its first request, and a day at midnight UTC."""
        return time() + 60 if self.setting.endswith("minute") else (time() // _DAY + 1) * _DAY

    def refusal(self, count: counters.Count) -> ApiError:
        seconds = max(1, math.ceil(count.expires_at - time()))
        code = "too_many_requests" if self.setting.endswith("minute") else "daily_limit_reached"
        limit = f"`{self.setting}` is {self.maximum:,} under [quotas.{self.scope}]"
        return ApiError(429, code, f"A limit was reached: {limit}. Try again in {seconds:,} s.", seconds)


class Meter:
    """Counts one request. `payers` names its visitor, address or key, and is empty for an operator."""

    def __init__(self, host: Host, app: str, limits: Limits, payers: Mapping[str, str]) -> None:
        self._host, self._app = host, app
        self._payers = {**payers, "app": ""} if payers else {}
        self._limits = {scope: limit for scope, limit in limits.items() if scope in self._payers}

    async def count_request(self) -> None:
        await self._take("requests_per_minute", 1)

    async def count_read(self) -> None:
        await self._take("reads_per_minute", 1)

    async def count_upload(self, size: int) -> None:
        await self._take("upload_mb_per_day", size / MEGABYTE)

    def tightest_limit(self, setting: str) -> float | None:
        return min((limit[setting] for limit in self._limits.values() if setting in limit), default=None)

    def check_size(self, *texts: object) -> None:
        if (maximum := self.tightest_limit("message_characters")) and sum(
            len(str(text or "")) for text in texts
        ) > maximum:
            limit = f"{maximum:,} characters, which is `message_characters` under [quotas]"
            raise ApiError(413, "message_too_long", f"The message and its inputs are over {limit}.")

    async def require_funds(self) -> None:
        """Refuses once a daily quota is spent. Also makes this the meter for the request's model calls."""
        _current_meter.set(self)
        if daily := [*self._counters("tokens_per_day"), *self._counters("cost_per_day")]:
            names = [counter.name for counter in daily]
            counts = await self._host.shared.database.read(lambda c: counters.read(c, names))
            for counter in daily:
                if (count := counts.get(counter.name)) and count.used >= counter.maximum:
                    raise counter.refusal(count)

    def spend(self, tokens: int, cost: float) -> None:
        spent = [(counter, tokens) for counter in self._counters("tokens_per_day") if tokens]
        priced = [(counter, cost) for counter in self._counters("cost_per_day") if cost]

        def work(connection: Connection) -> None:
            for counter, amount in (*spent, *priced):
                counters.add(connection, counter.name, amount, counter.new_expiry())

        async def record() -> None:
            try:
                await self._host.shared.database.write(work)
            except StoreError as error:
                log.warning("Spending was not counted: %s", error)

        if spent or priced:
            self._host.in_background(record())

    async def _take(self, setting: str, amount: float) -> None:
        """A refusal rolls the transaction back, so refused requests use up no shared quota."""

        def work(connection: Connection) -> None:
            for counter in chosen:
                count = counters.add(connection, counter.name, amount, counter.new_expiry())
                if count.used > counter.maximum:
                    raise counter.refusal(count)

        if chosen := list(self._counters(setting)):
            await self._host.shared.database.write(work)

    def _counters(self, setting: str) -> Iterator[_Counter]:
        """In a fixed order, so that transactions cannot deadlock. Names are hashed, to store no address."""
        for scope, limit in self._limits.items():
            if setting in limit:
                name = sha256(
                    "\0".join((self._app, scope, self._payers[scope], setting)).encode()
                ).hexdigest()
                yield _Counter(name[:32], scope, setting, limit[setting])


def charge(usage: Usage) -> None:
    """For a model call outside a run, such as naming a conversation."""
    if meter := _current_meter.get():
        meter.spend(usage.total_tokens, float(usage.total_price))


def charge_run(run: Run) -> None:
    """A call that was stopped reports no usage, but its prompt was read, so that is counted."""
    if meter := _current_meter.get():
        before, usage = run.usage_before_pause, run.result.usage
        nodes = run.result.nodes[run.steps_before_pause :]
        stopped = (call for node in nodes if node.status == "stopped" for call in node.calls)
        unreported = sum(call["tokens"] for call in stopped if "usage" not in call)
        tokens = usage.total_tokens - before.get("total_tokens", 0) + unreported
        meter.spend(tokens, float(usage.total_price) - float(before.get("total_price", 0)))
