"""Which addresses a request may reach, as pure functions."""

import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

_NAME = re.compile(r"[\w.-]+")
_LOCAL_SUFFIXES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# `is_global` is true of these in some or all versions of Python. The last is Azure's host agent.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2002::/16", "3fff::/20", "168.63.129.16/32")))


def parse_address(host: str) -> Address | None:
    """The address that a host spells, such as `127.1`, `0x7f000001` or `::ffff:7f00:1`; None for a name."""
    try:
        address = ip_address(host if ":" in host else socket.inet_aton(host.rstrip(".")))
    except (OSError, ValueError):
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_public(address: Address) -> bool:
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in n for n in _SPECIAL)


def canonical(host: str) -> str:
    """One spelling for each host. Raises `ValueError` if it is neither a name nor an address."""
    host = host.encode("idna").decode().lower()
    if (address := parse_address(host)) is not None:
        return str(address)
    if not _NAME.fullmatch(host):
        raise ValueError("not a host")
    return host.rstrip(".")


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True, slots=True)
class HostPattern:
    """A host, with or without a port, or a network."""

    target: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        entry = text.strip()
        try:
            if (address := parse_address(entry)) is not None:
                return cls(str(address))
            if "/" in entry and "://" not in entry:
                return cls(ip_network(entry, strict=False))
            parts = urlsplit(entry if "://" in entry else f"//{entry}")
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
            return cls(canonical(parts.hostname or ""), port)
        except ValueError:
            raise ValueError(f'"{text}" is not a host, a host:port or a network such as 10.0.0.0/8') from None

    def matches(self, host: str, port: int) -> bool:
        """`host` must be canonical."""
        if isinstance(self.target, str):
            return self.target == host and self.port in (None, port)
        address = parse_address(host)
        return address is not None and address in self.target


class Guard:
    """Decides which addresses a request may connect to."""

    def __init__(self, allow: Iterable[str]) -> None:
        self._allowed = [HostPattern.parse(entry) for entry in allow]

    def permits(self, host: str, port: int, address: Address) -> bool:
        """Whether `host`, having resolved to `address`, may be reached."""
        return is_public(address) or self._is_allowed(host, port) or self._is_allowed(str(address), port)

    def predicts_refusal(self, host: str, port: int) -> bool:
        """Whether a refusal can be predicted without resolving the name."""
        address = parse_address("127.0.0.1" if host.rpartition(".")[2] == "localhost" else host)
        if address is not None:
            return not self.permits(host, port, address)
        is_local = "." not in host or host.endswith(_LOCAL_SUFFIXES)
        allows_a_network = any(not isinstance(pattern.target, str) for pattern in self._allowed)
        return is_local and not allows_a_network and not self._is_allowed(host, port)

    def _is_allowed(self, host: str, port: int) -> bool:
        return any(pattern.matches(host, port) for pattern in self._allowed)


def refusal(host: str, port: int) -> str:
    place = authority(host, port)
    return (
        f"{place} is a private address. To let this app call it, add under [network] in chatloom.toml: "
        f'allow = ["{place}"]. If it has moved: routes = {{ "{place}" = "http://NEW-HOST:PORT" }}.'
    )
