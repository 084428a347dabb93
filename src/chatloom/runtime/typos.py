"""Names in a config that match nothing. One config may serve many apps, so these are not errors."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from glob import escape

from chatloom.app import App
from chatloom.config import AppSettings

_MIN_SIMILARITY = 0.75


def typos(app: App) -> Iterator[str]:
    settings, nodes = app.settings, app.export.nodes
    if app.name not in (names := app.config.app_names):
        for name in names:
            if _closest(name, [app.name, app.path.name]) and not any(
                app.path.parent.glob(f"{escape(name)}.y*ml")
            ):
                yield f"The config has a table for the app `{name}`, but this app is `{app.name}`."
    for name in sorted(settings.nodes.keys() - nodes.keys() - {node.title for node in nodes.values()}):
        yield f"The config names the node `{name}`, which this app does not have."
    for name in dict.fromkeys(key for part in (settings, *settings.nodes.values()) for key in part.origins):
        if name.partition(".")[0] not in (*nodes, "sys", "env", "conversation"):
            yield f"`{name}` under `origins` names no value of this app. Write NODE_ID.OUTPUT."
    declared = [variable.name for variable in app.export.environment]
    for name in sorted(settings.env.keys() - declared):
        if name in AppSettings.model_fields:
            yield f"`{name}` stands under [env], where it has no effect. Move it above that heading."
        elif near := _closest(name, declared):
            yield f"The app has no environment variable `{name}`. Did you mean `{near}`?"


def _closest(name: str, known: Iterable[str]) -> str | None:
    folded = {other.casefold(): other for other in known}
    return next(
        (folded[near] for near in get_close_matches(name.casefold(), folded, 1, _MIN_SIMILARITY)), None
    )
