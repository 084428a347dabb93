"""Lists that come newest first, a page at a time."""

from pydantic import Field, FiniteFloat

from chatloom.server.http.routing import Id, Params
from chatloom.store.queries.inspection import InspectorFilter
from chatloom.values import Json

PAGE_SIZE = 40


class CursorParams(Params):
    before: FiniteFloat | None = None


class FilterParams(CursorParams):
    app: Id = ""
    end_user: Id = ""
    search: str = Field("", max_length=1000)
    failed: bool = False
    since: FiniteFloat | None = None
    until: FiniteFloat | None = None

    def as_filter(self) -> InspectorFilter:
        return InspectorFilter(
            PAGE_SIZE + 1, search=self.search.strip(), **self.model_dump(exclude={"search"})
        )


def page_of(rows: list[Json], time_column: str) -> Json:
    """An extra row in `rows` shows that there is another page. `next` is that page's `before`."""
    return {
        "items": rows[:PAGE_SIZE],
        "next": rows[PAGE_SIZE - 1][time_column] if len(rows) > PAGE_SIZE else None,
    }
