"""The bill of a run or a conversation: its calls' bills and its summaries, summed by currency."""

from collections.abc import Iterable

from chatloom.values import Json

_COUNTS = ("cached_tokens", "cache_write_tokens", "uncached_tokens", "summary_tokens", "unpriced_calls")
_PRICES = ("price", "summary_price", "faithful_price", "saved_price")


def total_bill(calls: Iterable[Json], summaries: Iterable[Json] = ()) -> Json:
    """`calls` are records of calls, and `summaries` the usage of each summary that was written."""
    answered = (call for call in calls if "reply" in call)
    return add_bills([*map(_of_call, answered), *map(_of_summary, summaries)])


def add_bills(bills: Iterable[Json]) -> Json:
    counts = dict.fromkeys(_COUNTS, 0)
    prices: dict[str, Json] = {}
    for bill in bills:
        for name in _COUNTS:
            counts[name] += bill.get(name, 0)
        for priced in bill.get("prices", ()):
            sums = prices.setdefault(priced["currency"], dict.fromkeys(_PRICES, 0.0))
            for name in _PRICES:
                sums[name] = round(sums[name] + priced.get(name, 0), 12)
    return counts | {"prices": [{"currency": name} | sums for name, sums in prices.items()]}


def _of_call(call: Json) -> Json:
    bill = call.get("bill") or {}
    return bill | ({"unpriced_calls": 1} if bill.get("price") is None else {"prices": [bill]})


def _of_summary(usage: Json) -> Json:
    price = float(usage["total_price"])
    priced = {"currency": usage["currency"], "summary_price": price, "saved_price": -price}
    return {"summary_tokens": usage["total_tokens"]} | (
        {"prices": [priced]} if price else {"unpriced_calls": int(usage["total_tokens"] > 0)}
    )
