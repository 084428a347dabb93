"""Keeps an app's secrets out of a stored pause, whose values may hold them and must be restored exactly.

Each secret is replaced by a salted hash. The process that resumes the run has the same secrets from its
config, and puts them back.
"""

import hashlib
import re
from collections.abc import Collection
from secrets import token_hex
from typing import Any

from chatloom.errors import SetupError
from chatloom.values import map_text

_HASH_LENGTH = 8


def seal(value: Any, secrets: Collection[str]) -> tuple[Any, str]:
    """The value with hashes in place of secrets, and the random salt that `unseal` needs."""
    if not secrets:
        return value, ""
    salt = token_hex(8)
    hashes = {secret: _hashed(salt, secret) for secret in secrets}
    pattern = re.compile("|".join(map(re.escape, sorted(secrets, key=len, reverse=True))))
    return map_text(value, lambda text: pattern.sub(lambda found: hashes[found[0]], text)), salt


def unseal(value: Any, salt: str, secrets: Collection[str]) -> Any:
    """Fails if a secret has changed: the new one would be shown to a user who had typed the old."""
    if not salt:
        return value
    by_hash = {_hashed(salt, secret): secret for secret in secrets}

    def secret_of(found: re.Match[str]) -> str:
        if found[0] not in by_hash:
            raise SetupError(
                "A secret that this run had used was changed while it waited, so it cannot go on. "
                "Start it again."
            )
        return by_hash[found[0]]

    pattern = re.compile(f"{salt}[0-9a-f]{{{_HASH_LENGTH}}}")
    return map_text(value, lambda text: pattern.sub(secret_of, text))


def _hashed(salt: str, secret: str) -> str:
    return salt + hashlib.sha256(f"{salt}{secret}".encode(errors="replace")).hexdigest()[:_HASH_LENGTH]
