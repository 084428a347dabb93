"""Numbered pages of rows."""

from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, func, select, true

from chatloom.errors import InputError
from chatloom.knowledge.indexing.index import AnyRow
from chatloom.knowledge.records import ResultPage
from chatloom.values import clean_text

T = TypeVar("T")

_MAX_NUMBER = 1_000_000_000


def paginate(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    page: int,
    limit: int,
    convert: Callable[[AnyRow], T],
) -> ResultPage[T]:
    if not (0 < page < _MAX_NUMBER and 0 < limit < _MAX_NUMBER):
        raise InputError(f"page and limit must be from 1 to {_MAX_NUMBER - 1:,}.")
    total = connection.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
    rows = connection.execute(query.limit(limit).offset((page - 1) * limit)).all()
    return ResultPage([convert(row) for row in rows], total, page, limit)


def containing(column: ColumnElement[str], keyword: str) -> ColumnElement[bool]:
    return column.icontains(clean_text(keyword), autoescape=True) if keyword else true()
