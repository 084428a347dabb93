"""Uploaded and generated files. They live in the database, so that every replica has them."""

import hashlib
import hmac
import mimetypes
import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from time import time
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from sqlalchemy import Connection, LargeBinary, delete, func, insert, select

from chatloom.errors import InputError, NotFoundError, StoreError
from chatloom.offload import copying_size, offload
from chatloom.store.database.connection import Database
from chatloom.store.database.dialects import upsert
from chatloom.store.features.end_users import record_user
from chatloom.store.queries.conversations import Owner
from chatloom.store.tables import file_parts, files, secrets
from chatloom.values import UNKNOWN_TYPE, File, Json, clean_text, kind_of, map_text

T = TypeVar("T")

MAX_FILE_BYTES = 200_000_000
LINK_SECONDS = 3600
_PART_BYTES = 512 * 1024  # bounds the length of a write transaction, and a download's memory
_LINK = re.compile(
    r"(?:https?://[\w.:\[\]/~%-]{1,200}?)?/files/([0-9a-f-]{36})\?expires=\d+&sign=[0-9a-f]{32}", re.ASCII
)
_MIME_TYPE = re.compile(r"[a-z0-9.+-]{1,100}/[a-z0-9.+_-]{1,100}")  # it is sent back as a header
_MAX_LINKS = 10_000

# Dify accepts these, but Python knows their types only if the system has a MIME table.
for _extension, _type in {
    ".md": "text/markdown",
    ".m4a": "audio/mp4",
    ".mpga": "audio/mpeg",
    ".amr": "audio/amr",
}.items():
    mimetypes.add_type(_type, _extension)


class Files:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._key: bytes | None = None
        self.base_url = ""
        """The start of every link. The server sets it."""

    async def save(self, app: str, user: str, name: str, data: bytes, mime_type: str = "") -> File:
        name = clean_text(name).replace("\\", "/").rpartition("/")[2]
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES // 1_000_000} MB.")
        row = {"id": str(uuid4()), "app": app, "end_user": user, "name": name, "created_at": time()}
        mime_type = mime_type_of(name, mime_type)
        content = {"mime_type": mime_type, "size": len(data), "data": data[:_PART_BYTES]}

        def store(connection: Connection) -> None:
            connection.execute(insert(files), row | content)
            record_user(connection, app, user)

        await self._database.write(store)
        await self._save_rest(str(row["id"]), data)
        return await self._describe(str(row["id"]), name, mime_type, len(data))

    async def get(self, app: str, user: str, file_id: str) -> File:
        wanted = (files.c.id == file_id, files.c.app == app, files.c.end_user == user)
        query = select(*files.c["name", "mime_type", "size"]).where(*wanted)
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            raise NotFoundError(f"This app and user have no file {file_id}. Upload it first.")
        return await self._describe(file_id, row.name, row.mime_type, row.size)

    async def verify(self, file_id: str, expires: str, signature: str) -> None:
        """Raises `NotFoundError` unless we made this link and it has not expired."""
        expected = await self._signature(file_id, expires)
        if not hmac.compare_digest(expected.encode(), signature.encode()) or int(expires) < time():
            raise NotFoundError("This link is wrong or has expired. Read its message again for a new one.")

    async def from_link(self, url: str) -> File | None:
        """The file, if the URL is a valid link of ours."""
        if not _LINK.fullmatch(url):
            return None
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        try:
            return await self.get_signed(parts.path.rpartition("/")[2], query["expires"], query["sign"])
        except NotFoundError:
            if not parts.netloc or url.startswith(f"{self.base_url}/files/"):
                raise
            return None  # a link of another chatloom server

    async def get_signed(self, file_id: str, expires: str, signature: str) -> File:
        await self.verify(file_id, expires, signature)
        query = select(*files.c["name", "mime_type", "size"]).where(files.c.id == file_id)
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            raise NotFoundError(f"The file {file_id} was deleted.")
        return await self._describe(file_id, row.name, row.mime_type, row.size)

    async def with_fresh_links(self, owner: Owner, value: T) -> T:
        """`value` with links to the owner's files signed again. Links to others' files are not renewed."""
        size = copying_size(value)
        if not (ids := await offload(lambda: _linked_ids(value), size)):
            return value
        query = select(files.c.id).where(files.c.id.in_(ids), owner.owns(files))
        own_ids = await self._database.read(lambda connection: connection.scalars(query).all())
        links = {file_id: await self.link(file_id) for file_id in own_ids}

        def renewed(text: str) -> str:
            return _LINK.sub(lambda found: links.get(found[1], found[0]), text) if "&sign=" in text else text

        return cast(T, await offload(lambda: map_text(value, renewed), size))

    async def read(self, file_id: str) -> bytes:
        return b"".join([part async for part in self.parts(file_id)])

    async def parts(self, file_id: str) -> AsyncIterator[bytes]:
        """Reads each part on demand, holding no connection in between."""
        start, size = 0, 1
        while start < size:
            part, size = await self._database.read(partial(_read_part, file_id=file_id, start=start))
            yield part
            start += len(part)

    async def link(self, file_id: str, folder: str = "files") -> str:
        """A URL that gives the file to anyone who holds it, for `LINK_SECONDS`."""
        expires = str(int(time()) + LINK_SECONDS)
        signature = await self._signature(file_id, expires)
        return f"{self.base_url}/{folder}/{file_id}?expires={expires}&sign={signature}"

    async def _save_rest(self, file_id: str, data: bytes) -> None:
        """No one has the file's id yet, so its parts need not be stored in one transaction."""
        try:
            for start in range(_PART_BYTES, len(data), _PART_BYTES):
                part = {"file_id": file_id, "start": start, "data": data[start : start + _PART_BYTES]}
                await self._database.write(partial(_write_part, part=part))
        except StoreError:
            with suppress(StoreError):
                await self._database.write(lambda c: c.execute(delete(files).where(files.c.id == file_id)))
            raise

    async def _signature(self, file_id: str, expires: str) -> str:
        self._key = self._key or await self._database.write(
            lambda connection: shared_key(connection, "file links")
        )
        return hmac.new(self._key, f"{file_id} {expires}".encode(), hashlib.sha256).hexdigest()[:32]

    async def _describe(self, file_id: str, name: str, mime_type: str, size: int) -> File:
        return File(name, kind_of(mime_type), mime_type, size, file_id, await self.link(file_id))


def _write_part(connection: Connection, part: Json) -> None:
    connection.execute(insert(file_parts), part)


def _read_part(connection: Connection, file_id: str, start: int) -> tuple[bytes, int]:
    """Also gives the size of the whole file."""
    own = (file_parts.c.file_id == file_id, file_parts.c.start == start)
    # 0.1.0 stored a file in one row. The database loads all of it for each slice, so slices are longer.
    in_row = func.substr(files.c.data, start + 1, 8 * _PART_BYTES, type_=LargeBinary)
    part = func.coalesce(select(file_parts.c.data).where(*own).scalar_subquery(), in_row).label("part")
    row = connection.execute(select(part, files.c.size).where(files.c.id == file_id)).first()
    if row is None or (row.size and not row.part):
        raise NotFoundError(f"The file {file_id} was deleted.")
    return row.part or b"", row.size


def _linked_ids(value: Any) -> list[str]:
    ids: set[str] = set()
    waiting, seen = [value], set[int]()
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            if "&sign=" in item:
                ids.update(_LINK.findall(item))
        elif isinstance(item, dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            waiting += item.values() if isinstance(item, dict) else item
    return list(ids)[:_MAX_LINKS]


def shared_key(connection: Connection, name: str) -> bytes:
    """A random key that is created once for a database, so that all replicas share it."""
    connection.execute(upsert(connection.dialect.name, secrets), {"name": name, "value": os.urandom(32)})
    return bytes(connection.execute(select(secrets.c.value).where(secrets.c.name == name)).scalar_one())


def mime_type_of(name: str, claimed: str = "") -> str:
    """The extension decides, since clients often claim a generic type."""
    claimed = claimed.partition(";")[0].strip().lower()
    guessed = mimetypes.guess_type(f"/{name}", strict=False)[0]
    return guessed or (claimed if _MIME_TYPE.fullmatch(claimed) else UNKNOWN_TYPE)
