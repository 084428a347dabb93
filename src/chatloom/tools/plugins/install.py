"""Adds and removes plugins. These functions block, and are meant for the command line."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from chatloom.errors import InputError, NotFoundError, SetupError, missing_extra
from chatloom.tools.plugins.installed import RECORD, Plugin, find, list_plugins
from chatloom.tools.plugins.manifest import read_manifest
from chatloom.tools.plugins.package import unpack
from chatloom.tools.plugins.process import inherited_environment

_OLDEST_PYTHON = 12  # the minor version that the SDK needs
_INSTALL_SECONDS = 1_800


def add_plugin(source: Path) -> Plugin:
    """Install a folder or a `.difypkg` with its dependencies, which can run their own code.

    An earlier version stays in use if the install fails. The plugin's stored data is kept.
    """
    with tempfile.TemporaryDirectory() as scratch:
        try:
            code = unpack(source, Path(scratch))
            plugin = Plugin(build=f"build-{uuid.uuid4().hex[:12]}", manifest=read_manifest(code))
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        is_new = not plugin.folder.exists()
        try:
            shutil.copytree(code, plugin.code)
            _build_environment(plugin)
            record = plugin.folder / plugin.build / RECORD
            record.write_text(plugin.model_dump_json(), encoding="utf-8")
            record.replace(plugin.folder / RECORD)
        except BaseException as error:
            shutil.rmtree(plugin.folder if is_new else plugin.folder / plugin.build, ignore_errors=True)
            if isinstance(error, OSError):
                raise SetupError(f"{plugin.folder} cannot be written ({error.strerror}).") from error
            raise
    for build in plugin.folder.glob("build-*"):
        if build.name != plugin.build:
            shutil.rmtree(build, ignore_errors=True)
    return plugin


def remove_plugin(name: str) -> Plugin:
    """Deletes a plugin, named as `AUTHOR/NAME` or `NAME`, with its stored data."""
    plugin = find(name)
    if plugin is None or ("/" in name and plugin.id != name):
        known = ", ".join(plugin.id for plugin in list_plugins()) or "none"
        raise NotFoundError(f'No plugin "{name}" is installed. Installed: {known}.')
    (plugin.folder / RECORD).unlink()
    shutil.rmtree(plugin.folder)
    return plugin


def _build_environment(plugin: Plugin) -> None:
    lists = [name for name in ("requirements.txt", "pyproject.toml") if (plugin.code / name).is_file()]
    if not lists:
        raise InputError(f"{plugin.id} has neither a requirements.txt nor a pyproject.toml.")
    version = f"3.{max(int(plugin.manifest.python.split('.')[1]), _OLDEST_PYTHON)}"
    searches = (
        _uv(plugin, "python", "find", "--system", "--no-project", v) for v in (version, f">={version}")
    )
    # If no such Python is installed, uv is given the version, and downloads it if allowed.
    python = next((search.stdout.strip() for search in searches if search.returncode == 0), version)
    environment = str(plugin.environment)
    if (step := _uv(plugin, "venv", "--no-project", "--python", python, environment)).returncode:
        raise SetupError(f"{plugin.id} needs Python {version} or newer: install it.\n{step.stderr[-1500:]}")
    if (step := _uv(plugin, "pip", "install", "--python", environment, "-r", lists[0])).returncode:
        raise SetupError(f"The dependencies of {plugin.id} could not be installed.\n{step.stderr[-1500:]}")


def _uv(plugin: Plugin, *arguments: str) -> subprocess.CompletedProcess[str]:
    search = [str(Path(sys.executable).parent), *os.get_exec_path()]
    uv = shutil.which("uv", path=os.pathsep.join(search))
    if uv is None:
        raise missing_extra("Adding a plugin", "plugins")
    # pyenv's shims run only the selected version, so its interpreters are listed directly.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    search += map(str, sorted(pyenv.glob("versions/*/bin"), reverse=True))
    own = {name: value for name, value in os.environ.items() if name.startswith(("UV_", "XDG_", "HOME"))}
    try:
        return subprocess.run(
            [uv, *arguments],
            cwd=plugin.code,
            env=inherited_environment() | own | {"PATH": os.pathsep.join(search)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"Installing {plugin.id} took over {_INSTALL_SECONDS // 60} minutes.") from None
