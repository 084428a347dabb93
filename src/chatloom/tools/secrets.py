"""Decides which configured values to mask. Masking all would garble results that name, say, a region."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, quote, quote_plus, unquote

from chatloom.settings import expand

_SECRET_NAME = re.compile(
    r"auth(?!ors?(?![a-z])|[_-]?(type|method|mode))|key(?![_-]?word)|token(?!izer)(?<!max_token)|secret"
    r"|pass(?!age|enger)|cookie|(?<!de)(?<!as)sign|credential",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"\$\{\w+\}")
_PASSWORD_IN_URL = re.compile(r"://[^/:@]*:([^/@]+)@")
_SHORTEST = 4


def secrets_in(values: Mapping[str, str]) -> list[str]:
    """Values under a name such as `api_key`, passwords in URLs, and keys in query strings."""
    found = []
    for name, value in values.items():
        if _SECRET_NAME.search(name):
            found += [value, value.rpartition(" ")[2]]  # the token of "Bearer TOKEN"
        for password in _PASSWORD_IN_URL.findall(value):
            found += [password, unquote(password)]
        found += [item for key, item in parse_qsl(value.partition("?")[2]) if _SECRET_NAME.search(key)]
    return found


def from_environment(texts: Iterable[str]) -> list[str]:
    """The value of each `${NAME}` in the texts. Raises `SetupError` if one is not set."""
    return [expand(variable) for text in texts for variable in _VARIABLE.findall(text)]


def encoded_forms(secrets: Iterable[str]) -> set[str]:
    """Each secret in plain and URL-encoded forms, since errors may quote a URL."""
    kept = [secret for secret in secrets if len(secret) >= _SHORTEST]
    return {form for secret in kept for form in (secret, quote(secret), quote_plus(secret))}
