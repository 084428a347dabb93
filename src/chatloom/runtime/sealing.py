"""Keeps an app's secrets out of a stored pause, whose values may hold them and must come back whole.

Each secret is replaced by a mark that names it by a salted check. The process that goes on with the run
has the same secrets from its config, and puts them back.
"""

import hashlib
import re
from collections.abc import Collection
from secrets import token_hex
from typing import Any

from chatloom.errors import SetupError
from chatloom.values import map_text

_CHECK_LENGTH = 8


def seal(value: Any, secrets: Collection[str]) -> tuple[Any, str]:
    """The value with marks for secrets, and the salt that `unseal` needs, which no user can foresee."""
    if not secrets:
        return value, ""
    salt = token_hex(8)
    marks = {secret: _mark(salt, secret) for secret in secrets}
    pattern = re.compile("|".join(map(re.escape, sorted(secrets, key=len, reverse=True))))
    return map_text(value, lambda text: pattern.sub(lambda found: marks[found[0]], text)), salt


def unseal(value: Any, salt: str, secrets: Collection[str]) -> Any:
    """A changed secret is not put in the old one's place: a user who had typed the old would be shown it."""
    if not salt:
        return value
    by_mark = {_mark(salt, secret): secret for secret in secrets}

    def secret_of(found: re.Match[str]) -> str:
        if found[0] not in by_mark:
            raise SetupError(
                "A secret that this run had used was changed while it waited, so it cannot go on. "
                "Start it again."
            )
        return by_mark[found[0]]

    pattern = re.compile(f"{salt}[0-9a-f]{{{_CHECK_LENGTH}}}")
    return map_text(value, lambda text: pattern.sub(secret_of, text))


def _mark(salt: str, secret: str) -> str:
    return salt + hashlib.sha256(f"{salt}{secret}".encode(errors="replace")).hexdigest()[:_CHECK_LENGTH]
