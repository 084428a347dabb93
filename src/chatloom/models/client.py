"""The connections that all calls to providers share."""

from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from aiohttp import ClientSession

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class HttpClient:
    """One pool of connections for a whole runtime, opened on first use."""

    def __init__(self) -> None:
        self._session: ClientSession | None = None
        # aiohttp's `trust_env` would look this up on a thread for every request, and would send ~/.netrc too.
        self.proxy_for = lru_cache(maxsize=256)(_proxy_for)

    @property
    def session(self) -> "ClientSession":
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                # Each stream holds a connection, so a cap here would be a cap on conversations.
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
            )
        return self._session

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()


def _proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or parts.hostname in _LOOPBACK or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
