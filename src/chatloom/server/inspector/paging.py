"""Lists that come newest first, a page at a time."""

from typing import Any

from pydantic import Field, FiniteFloat

from chatloom.server.http.routing import Id, Params
from chatloom.values import Json

PAGE = 40


class Cursor(Params):
    before: FiniteFloat | None = None


class Filters(Cursor):
    app: Id = ""
    end_user: Id = ""
    search: str = Field("", max_length=1000)
    failed: bool = False
    since: FiniteFloat | None = None
    until: FiniteFloat | None = None

    def as_arguments(self) -> dict[str, Any]:
        return self.model_dump() | {"search": self.search.strip(), "limit": PAGE + 1}


def page_of(rows: list[Json], time_column: str) -> Json:
    """`rows` has one more than a page if there is another page. `next` is that page's `before`."""
    return {"items": rows[:PAGE], "next": rows[PAGE - 1][time_column] if len(rows) > PAGE else None}
