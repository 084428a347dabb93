"""Holds visitors, addresses, keys and apps to their quotas. The counts are rows, so replicas share them."""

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
"""By who is counted, and then by the setting's name."""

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
_READS_FOR_A_REQUEST = 20
_DAY = 86_400

log = logging.getLogger(__name__)

_paying: ContextVar["Meter | None"] = ContextVar("paying", default=None)
"""A run's task inherits it from its request, and so do the workflows that the run calls."""


def limits_of(settings: AppSettings) -> Limits:
    """Only those that are on."""
    limits = {}
    for who, quota in settings.quotas:
        merged = {**(PUBLIC_DEFAULTS[who] if settings.public else {}), **quota.model_dump(exclude_unset=True)}
        limits[who] = {name: most for name, most in merged.items() if most}
    if requests := limits["address"].get("requests_per_minute"):
        limits["address"]["reads_per_minute"] = requests * _READS_FOR_A_REQUEST
    return {who: limit for who, limit in limits.items() if limit}


class _Counter(NamedTuple):
    name: str
    who: str
    setting: str
    most: float

    def new_expiry(self) -> float:
        """A minute starts with its first request, and a day at midnight UTC."""
        return time() + 60 if self.setting.endswith("minute") else (time() // _DAY + 1) * _DAY

    def refusal(self, count: counters.Count) -> ApiError:
        seconds = max(1, math.ceil(count.expires_at - time()))
        code = "too_many_requests" if self.setting.endswith("minute") else "daily_limit_reached"
        limit = f"`{self.setting}` is {self.most:,} under [quotas.{self.who}]"
        return ApiError(429, code, f"A limit was reached: {limit}. Try again in {seconds:,} s.", seconds)


class Meter:
    """One request's account. `payers` names its visitor, address or key; an operator's has none."""

    def __init__(self, host: Host, app: str, limits: Limits, payers: Mapping[str, str]) -> None:
        self._host, self._app = host, app
        self._payers = {**payers, "app": ""} if payers else {}
        self._limits = {who: limit for who, limit in limits.items() if who in self._payers}

    async def count_request(self) -> None:
        await self._take("requests_per_minute", 1)

    async def count_read(self) -> None:
        await self._take("reads_per_minute", 1)

    async def count_upload(self, size: int) -> None:
        await self._take("upload_mb_per_day", size / MEGABYTE)

    def least(self, setting: str) -> float | None:
        """The tightest of the payers' limits."""
        return min((limit[setting] for limit in self._limits.values() if setting in limit), default=None)

    def check_size(self, *texts: object) -> None:
        if (most := self.least("message_characters")) and sum(len(str(text or "")) for text in texts) > most:
            limit = f"{most:,} characters, which is `message_characters` under [quotas]"
            raise ApiError(413, "message_too_long", f"The message and its inputs are over {limit}.")

    async def require_funds(self) -> None:
        """Refuse once a day's spending is used up. What this request goes on to spend is charged here."""
        _paying.set(self)
        if daily := [*self._counters("tokens_per_day"), *self._counters("cost_per_day")]:
            names = [counter.name for counter in daily]
            counts = await self._host.shared.database.read(lambda c: counters.read(c, names))
            for counter in daily:
                if (count := counts.get(counter.name)) and count.used >= counter.most:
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
        """A refusal undoes the transaction, so one who keeps asking uses up nothing that others share."""

        def work(connection: Connection) -> None:
            for counter in chosen:
                count = counters.add(connection, counter.name, amount, counter.new_expiry())
                if count.used > counter.most:
                    raise counter.refusal(count)

        if chosen := list(self._counters(setting)):
            await self._host.shared.database.write(work)

    def _counters(self, setting: str) -> Iterator[_Counter]:
        """Always in one order, so that transactions cannot deadlock. No row holds an address or a name."""
        for who, limit in self._limits.items():
            if setting in limit:
                name = sha256("\0".join((self._app, who, self._payers[who], setting)).encode()).hexdigest()
                yield _Counter(name[:32], who, setting, limit[setting])


def charge(usage: Usage) -> None:
    """For a model call that no run made."""
    if meter := _paying.get():
        meter.spend(usage.total_tokens, float(usage.total_price))


def charge_run(run: Run) -> None:
    """A call that was stopped reports no usage, but its prompt was read, so that is counted."""
    if meter := _paying.get():
        before, usage = run.usage_before_pause, run.result.usage
        nodes = run.result.nodes[run.steps_before_pause :]
        stopped = (call for node in nodes if node.status == "stopped" for call in node.calls)
        unreported = sum(call["tokens"] for call in stopped if "usage" not in call)
        tokens = usage.total_tokens - before.get("total_tokens", 0) + unreported
        meter.spend(tokens, float(usage.total_price) - float(before.get("total_price", 0)))
