"""A bill in words, for `explain` and for what follows an answer."""

from collections.abc import Iterator
from decimal import Decimal

from chatloom.call_record import CallBill
from chatloom.cli.layout import counted
from chatloom.values import Json


def cache_use(bill: CallBill | Json) -> str:
    written = [f"{bill['cache_write_tokens']:,} written to the cache"] if bill["cache_write_tokens"] else []
    return ", ".join([f"{bill['cached_tokens']:,} cached", *written, f"{bill['uncached_tokens']:,} uncached"])


def price_lines(total: Json) -> Iterator[tuple[str, str | None]]:
    """A line for each currency, with its colour."""
    for priced in total["prices"]:
        paid = (("prompts", priced["price"]), ("summaries", priced["summary_price"]))
        currency, saved = priced["currency"], priced["saved_price"]
        costs = " and ".join(f"{what} {money(price, currency)}" for what, price in paid if price)
        line = f"Cost: {costs or money(0, currency)}"
        if saved and priced["faithful_price"]:
            line += f", against {money(priced['faithful_price'], currency)} for Dify's prompts"
        if saved > 0:
            yield f"{line}. Saved {money(saved, currency)}.", "green"
        elif saved < 0:
            yield f"{line}. A loss of {money(-saved, currency)}.", "red"
        else:
            yield f"{line}.", None
    if total["prices"] and total["unpriced_calls"]:
        yield f"That leaves out {counted(total['unpriced_calls'], 'call')} with no known price.", None


def money(amount: float, currency: str) -> str:
    digits = f"{amount:,.2f}" if amount >= 1 else f"{Decimal(f'{amount:.3g}'):f}"
    return f"{digits} {currency}"
