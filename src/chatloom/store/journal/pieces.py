"""Stores a long text as pieces, each once for its conversation, or for its run if it has none.

Where a text is cut depends on the bytes there and not on their position. So two texts that share a long
stretch share its pieces, as do a variable before and after an append, or two prompts around one document.
The list of a text's pieces is cut and stored in the same way, until a single piece stands for the whole.
"""

import hashlib
import zlib
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, bindparam, select

from chatloom.store.database.dialects import upsert
from chatloom.store.tables import pieces

Root = tuple[str, int]
"""The hash of the top piece, and the number of lists that lie between it and the text."""

_SHORTEST, _LONGEST = 512, 8192
# Each byte stands for one arbitrary bit, and a piece ends after this run of bits: about every 1,000 bytes.
_BITS = bytes(hashlib.sha256(bytes([byte])).digest()[0] & 1 for byte in range(256))
_CUT = bytes([1, 1, 0, 1, 0, 0, 1, 0, 0, 0])
_HASH_BYTES = 16
_HASHES_PER_QUERY = 500
_BODIES = select(pieces.c.hash, pieces.c.body).where(pieces.c.hash.in_(bindparam("hashes")))


class Pieces:
    """The pieces that one transaction is to store. They can be cut before it begins."""

    def __init__(self, run_id: str, conversation_id: str | None) -> None:
        self._owner = {"conversation_id": conversation_id, "run_id": None if conversation_id else run_id}
        # The hash covers the owner, so that no piece is shared with, or deleted by, anyone else.
        self._salt = hashlib.sha256((conversation_id or run_id).encode()).digest()
        self._bodies: dict[bytes, bytes] = {}

    def keep(self, data: bytes) -> Root:
        depth = 0
        while len(hashes := [self._keep(piece) for piece in _cut(data)]) > 1:
            data, depth = b"".join(hashes), depth + 1
        return hashes[0].hex(), depth

    def write(self, connection: Connection) -> None:
        if rows := [self._owner | {"hash": digest, "body": body} for digest, body in self._bodies.items()]:
            connection.execute(upsert(connection.dialect.name, pieces), rows)

    def _keep(self, piece: bytes) -> bytes:
        digest = hashlib.blake2b(piece, digest_size=_HASH_BYTES, key=self._salt).digest()
        if digest not in self._bodies:
            self._bodies[digest] = zlib.compress(piece, 1)
        return digest


def read_pieces(connection: Connection, roots: Sequence[Root]) -> Iterator[bytes]:
    """The text of each root."""
    known: dict[bytes, bytes] = {}
    for top, depth in roots:
        data = bytes.fromhex(top)
        for _ in range(depth + 1):
            hashes = [data[start : start + _HASH_BYTES] for start in range(0, len(data), _HASH_BYTES)]
            wanted = list({digest for digest in hashes if digest not in known})
            for start in range(0, len(wanted), _HASHES_PER_QUERY):
                rows = connection.execute(_BODIES, {"hashes": wanted[start : start + _HASHES_PER_QUERY]})
                known |= {digest: zlib.decompress(body) for digest, body in rows}
            data = b"".join([known[digest] for digest in hashes])
        yield data


def _cut(data: bytes) -> Iterator[bytes]:
    bits, start = data.translate(_BITS), 0
    while start < len(data):
        found = bits.find(_CUT, start + _SHORTEST, start + _LONGEST)
        end = found + len(_CUT) if found >= 0 else start + _LONGEST
        yield data[start:end]
        start = end
