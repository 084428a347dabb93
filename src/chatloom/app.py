"""An export and its settings, loaded and ready to run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from chatloom.config import AppSettings, Config
from chatloom.dsl.export import Export, Mode
from chatloom.dsl.read import read_export
from chatloom.errors import ExportError, InputError, SetupError
from chatloom.nodes.plan import AppPlan, build_plan
from chatloom.store.journal.records import TRIAL
from chatloom.yaml_files import read_yaml

_SUFFIXES = (".yml", ".yaml")
_ACCESS_SETTINGS = ("public", "chat", "quotas", "handoff", "trial")


@dataclass(frozen=True, eq=False, repr=False)
class App:
    """A Dify app. It holds no state, so any number of runs and runtimes can share it.

    `load`, `name`, `path` and `mode` are public; the other attributes are chatloom's own.
    """

    path: Path
    export: Export
    config: Config
    settings: AppSettings
    plan: AppPlan
    version: str = ""
    """A digest of the export and its settings, the same on every machine. Each run records it."""
    trial_arm: "App | None" = None
    """The same app with the settings of its live trial."""
    tried: frozenset[str] = frozenset()
    """If this app is a trial's arm, the names of the settings that the trial changes."""

    @classmethod
    def load(cls, path: str | Path, *, config: str | Path | Mapping[str, Any] | Config | None = None) -> Self:
        """Read an export. `config` is a file or its contents; by default, `chatloom.toml` beside the export.

        Raises `ExportError` or `SetupError`. No code of the export runs.
        """
        path = Path(path)
        config = config if isinstance(config, Config) else Config.load(config, beside=path.parent)
        try:
            export = read_export(document := read_yaml(path))
        except InputError as error:
            raise ExportError(str(error)) from error
        except ExportError as error:
            raise type(error)(f"{path}: {error}") from error
        settings = config.for_app(path.stem)
        version = _version(document, config.as_written(path.stem))
        arm = None
        if trial := settings.trial:
            for name in trial.changes.keys() & {*_ACCESS_SETTINGS, "apps", "server"}:
                raise SetupError(f"{config.name}: a trial cannot change `{name}`. Remove it from [trial].")
            changed = config.with_trial(path.stem, trial)
            own, digest = changed.for_app(path.stem), _version(document, changed.as_written(path.stem))
            arm = cls(
                path, export, config, own, build_plan(export, own), digest, tried=frozenset(trial.changes)
            )
        return cls(path, export, config, settings, build_plan(export, settings), version, arm)

    @property
    def name(self) -> str:
        """The file's stem. Conversations and keys belong to this name, so they outlive an edit."""
        return self.path.stem

    @property
    def mode(self) -> Mode:
        return self.export.about.mode

    def __repr__(self) -> str:
        return f"<App {self.name} ({self.mode})>"


def _version(document: Any, settings: Mapping[str, Any]) -> str:
    """Comments, line endings and access settings do not change the version."""
    answering = {name: value for name, value in settings.items() if name not in _ACCESS_SETTINGS}
    text = json.dumps([document, answering], default=str)
    return sha256(text.encode()).hexdigest()[:12]


def require_runnable(app: App) -> None:
    for node_id, reason in app.plan.blockers.items():
        raise ExportError(f"{app.path}: node {app.export.nodes[node_id]}: {reason}")


def find_exports(path: Path) -> list[Path]:
    """The file itself, or a folder's YAML files at any depth. Hidden files and folders are skipped."""
    if not path.is_dir():
        return [path]
    return sorted(
        found
        for found in path.rglob("*")
        if found.suffix.lower() in _SUFFIXES and found.is_file()
        if not any(part.startswith(".") for part in found.relative_to(path).parts)
    )


def in_arm(app: App, trial: str | None, arm: str | None) -> App:
    """The app for this arm. Once a trial has ended, its conversations use the app's own settings."""
    is_running = app.settings.trial and app.settings.trial.name == trial
    return app.trial_arm if app.trial_arm and is_running and arm == TRIAL else app
