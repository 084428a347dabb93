"""The `[code]` section of the config."""

import json
from typing import Annotated

from pydantic import Field, field_validator

from chatloom.outbound.addresses import HostPattern
from chatloom.settings import Settings

# A name, with optional extras and versions. The pattern rules out the installer's options.
_Requirement = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9][\w.-]*(\[[\w., -]+\])? *([<>=!~][\w<>=!~.*+, ]+)?$")
]


class CodeSettings(Settings):
    """Limits and grants for code nodes and Jinja templates."""

    timeout: float = Field(15, gt=0, le=86_400)
    """Seconds for one call, not counting its wait for a worker."""
    memory_mb: int = Field(512, ge=16, le=1_000_000)
    """Memory that a call may take beyond the interpreter and its preloaded packages."""
    output_mb: float = Field(16, gt=0, le=1024)
    """Size of what `main` returns, as JSON."""
    template_characters: int = Field(400_000, gt=0, le=100_000_000)
    """Length of a rendered template."""
    packages: tuple[_Requirement, ...] = ()
    """Third-party packages that Python code may import."""
    network: bool = False
    """Whether Python code may open TCP connections to public addresses."""
    private_hosts: tuple[str, ...] = ()
    """Private hosts, `host:port` pairs and networks that code may also reach."""
    allow_unisolated: bool = False
    """Run code even where the operating system cannot isolate it."""

    @field_validator("private_hosts")
    @classmethod
    def _check_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for entry in hosts:
            HostPattern.parse(entry)
        return hosts


def add_line(key: str, value: object) -> str:
    """The remedy for the end of an error message."""
    return f"add `{key} = {json.dumps(value, ensure_ascii=False)}` under [code] in chatloom.toml"


def over_limit(what: str, key: str) -> str:
    return f"{what}. To allow more, raise `{key}` under [code] in chatloom.toml."
