"""Finds a local model's GGUF file: on disk, on the Hugging Face hub, or by converting published weights."""

import re
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from platformdirs import user_cache_path
from tqdm import tqdm

from chatloom.errors import SetupError
from chatloom.settings import expand_home

_CONVERSION_VERSION = 1
_ON_HUB = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<file>.+\.gguf))?", re.ASCII)
_PREFERRED_PRECISIONS = ("q4_k_m", "q8_0", "")
_SKIPPED = re.compile(r"mmproj|-\d+-of-\d+")


class DownloadError(SetupError):
    def __init__(self, repository: str, error: Exception) -> None:
        self.repository = repository
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        self.reason = f"the hub answered {status}" if status else str(cause).partition("\n")[0].rstrip(".")
        super().__init__(
            f"The local model {repository} could not be downloaded: {self.reason}. Check its name and the "
            "network. HF_ENDPOINT names a mirror of huggingface.co; local:PATH uses a GGUF file on disk."
        )


class _Progress(tqdm):  # type: ignore[misc]
    """The hub's own bar is silent in a log, where a long download would then look like a hang."""

    def __init__(self, **options: Any) -> None:
        small = (options.get("total") or 0) < 20 * 2**20
        super().__init__(**options | {"disable": small, "mininterval": 0.2 if sys.stderr.isatty() else 10})


def find(source: str) -> Path:
    """`source` is a path, `OWNER/REPOSITORY` or `OWNER/REPOSITORY/FILE.gguf`."""
    path = expand_home(source)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise SetupError(f"The local model {source} is not a GGUF file.")
        return path
    name = _ON_HUB.fullmatch(source)
    if name is None or name["repository"].endswith(".gguf"):
        raise SetupError(
            f"The local model {source} is neither a GGUF file that exists nor a name like OWNER/REPOSITORY."
        )
    repository = name["repository"]
    if name["file"] or "gguf" in repository.lower():
        return _download(repository, name["file"] or _choose_file(repository))
    return _converted(repository)


def _download(repository: str, file: str) -> Path:
    if isinstance(cached := hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)
    try:
        return Path(hub.hf_hub_download(repository, file, tqdm_class=_Progress))
    except Exception as error:  # the hub raises its HTTP library's errors, and that library changes
        raise DownloadError(repository, error) from None


def _choose_file(repository: str) -> str:
    files: list[str] = []
    with suppress(OSError, ValueError):
        snapshot = Path(hub.snapshot_download(repository, allow_patterns=[], local_files_only=True))
        files = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf")]
    try:
        files = files or hub.list_repo_files(repository)
    except Exception as error:
        raise DownloadError(repository, error) from None
    usable = sorted(file for file in files if file.endswith(".gguf") and not _SKIPPED.search(file))
    for precision in _PREFERRED_PRECISIONS:
        for file in usable:
            if precision in file.lower():
                return file
    raise SetupError(f"The repository {repository} holds no model in a single GGUF file.")


def _converted(repository: str) -> Path:
    folder = user_cache_path("chatloom", appauthor=False) / f"models-v{_CONVERSION_VERSION}"
    target = folder / f"{repository.replace('/', '--')}.gguf"
    if target.is_file():
        return target
    from chatloom.models.local.convert import UnknownArchitecture, convert

    print(f"Preparing the local model {repository}; this is done once.", file=sys.stderr)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            convert(partial(_download, repository), Path(scratch, target.name))
            Path(scratch, target.name).replace(target)
    except (UnknownArchitecture, LookupError):
        raise SetupError(
            f"The local model {repository} is of a kind that chatloom cannot convert. "
            "Name a GGUF build of it: local:OWNER/REPOSITORY-GGUF."
        ) from None
    except OSError as error:
        raise SetupError(
            f"The local model could not be written to {folder}: {error.strerror or error}."
        ) from None
    return target
