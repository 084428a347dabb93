"""`chatloom.toml`. Its top level holds defaults, which `[apps.NAME]` and then `[nodes.ID]` refine."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from chatloom.context.internal import Options
from chatloom.customers import ChatSettings, HandoffSettings, Quotas
from chatloom.errors import SetupError
from chatloom.knowledge.settings import KnowledgeSettings, LocalBase
from chatloom.models.settings import ModelSettings, ProviderSettings
from chatloom.outbound.settings import NetworkSettings
from chatloom.sandbox.settings import CodeSettings
from chatloom.settings import Budget, Settings, Tokens, describe
from chatloom.tools.settings import ToolSettings

FILE_NAME = "chatloom.toml"
_SECTIONS = ("apps", "server", "proxy")
"""The top-level tables that are not defaults for apps."""
_MAX_BYTES = 1_000_000
_COMMON_MISTAKES = {
    "^```": "Remove the ``` lines around it.",
    "[\xa0\u3000]": "Replace the no-break or full-width space there with a plain one.",
    "[“”‘’＝]": "Replace the curly quotes or the full-width sign there with plain ones.",
    r"\\": "Put a Windows path in 'single quotes'.",
    r"^[^=]*=\s*(?!true|false)[^\s\d\"'\[{]": 'Put text in "quotes".',
    r"^\s*[\w-]+\s*[:：]": "Write NAME = VALUE.",
    r"""^\s*(\[[\w.]*)?[^\x00-\x7f]""": 'Put a name that is not ASCII in quotes, as in [apps."客服"].',
}

S = TypeVar("S", bound=Settings)
Table = dict[str, Any]


def _check_model_spec(spec: str) -> str:
    if ":" not in spec and spec.strip().lower() != "local":
        raise ValueError("write `local`, or PROVIDER:NAME such as openai:gpt-6-luna")
    return spec


ModelSpec = Annotated[str, AfterValidator(_check_model_spec)]


class SummarySettings(Settings):
    """A summary costs a model call, so it is off unless its table is present."""

    enabled: bool = True
    model: ModelSpec | None = None
    """By default the model of the node that reads the summary."""
    tokens: PositiveInt = 150
    prompt: str | None = None
    timeout: PositiveFloat = 60


class ConversationSummary(SummarySettings):
    every: PositiveInt = 5
    """Turns between summaries."""
    when: Literal["background", "before"] = "background"


class Limits(Settings):
    steps: PositiveInt = 100_000
    seconds: PositiveFloat = 1200
    query_characters: PositiveInt = 1_000_000


class _InheritedSettings(Settings):
    """The settings that a node inherits from its app."""

    budget_floor: Tokens | None = None
    """The fewest tokens for evidence and history, however long the fixed parts are. By default a quarter."""
    faithful: bool = False
    context: Options = Field(default_factory=Options)
    origins: dict[str, Literal["fixed", "evidence", "data", "history"]] = Field(default_factory=dict)
    """By `NODE.OUTPUT`: how to treat a value, overriding what the graph implies."""
    own_history: bool = False
    """History holds only the turns that this node answered."""
    rewrite_query: bool = False
    """Whether a follow-up's subject is added to its search query. If unset, `auto` turns it on."""
    read_more: int = Field(0, ge=0, le=5)
    """How many times per request the model may ask for text that the budget cut."""
    scorer: str | None = None
    """An embedding model that helps to choose sentences."""
    evidence_summary: SummarySettings = Field(default_factory=lambda: SummarySettings(enabled=False))

    @field_validator("context", mode="before")
    @classmethod
    def _known_options(cls, table: Any) -> Any:
        known = [field.name for field in fields(Options)]
        if isinstance(table, dict) and (unknown := [key for key in table if key not in known]):
            raise ValueError(f"`{unknown[0]}` is not an option. They are: {', '.join(known)}")
        return table


class NodeSettings(_InheritedSettings):
    budget: Budget | None = None
    model: ModelSpec | None = None
    knowledge: LocalBase | None = None


class Trial(Settings, extra="allow"):
    """A share of new conversations uses this table's other keys in place of the app's own settings."""

    name: str = Field(min_length=1, max_length=100)
    share: float = Field(ge=0, le=1)

    @property
    def changes(self) -> Table:
        return dict(self.model_extra or {})


class AppSettings(_InheritedSettings, KnowledgeSettings):
    budget: Budget | None = None
    model: ModelSpec | None = None
    summary: ConversationSummary = Field(default_factory=lambda: ConversationSummary(enabled=False))
    citations_in_answer: bool = False
    env: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Values for the export's environment variables."""
    limits: Limits = Field(default_factory=Limits)
    code: CodeSettings = Field(default_factory=CodeSettings)
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    tools: dict[str, ToolSettings] = Field(default_factory=dict)
    nodes: dict[str, NodeSettings] = Field(default_factory=dict)
    """By a node's id or title."""
    public: bool = False
    """Opens the app to customers at `/chat/APP`."""
    chat: ChatSettings = Field(default_factory=ChatSettings)
    quotas: Quotas = Field(default_factory=Quotas)
    handoff: HandoffSettings = Field(default_factory=lambda: HandoffSettings(enabled=False))
    trial: Trial | None = None

    def for_node(self, node_id: str, title: str) -> NodeSettings:
        inherited = {
            name: getattr(self, name)
            for name in _InheritedSettings.model_fields.keys() & self.model_fields_set
        }
        return self.nodes.get(node_id) or self.nodes.get(title) or NodeSettings.model_construct(**inherited)


class Config:
    """A config's tables. Each part is checked when it is asked for, so one app's typo stops only that app."""

    def __init__(self, tables: Mapping[str, Any], folder: Path, name: str) -> None:
        self.name = name
        self._tables, self._folder = dict(tables), folder

    @classmethod
    def load(cls, given: str | Path | Mapping[str, Any] | None, *, beside: Path) -> Self:
        """The given file or tables, or else the `chatloom.toml` in a folder, if there is one."""
        if isinstance(given, Mapping):
            return cls(given, beside, "the config")
        path = beside / FILE_NAME if given is None else Path(given)
        return cls(_read(path) if given is not None or path.exists() else {}, path.parent, str(path))

    @property
    def app_names(self) -> list[str]:
        return list(self._table(self._tables, "apps"))

    def as_written(self, name: str) -> Table:
        """An app's settings before validation and defaults."""
        defaults = {key: value for key, value in self._tables.items() if key not in _SECTIONS}
        return _merged(defaults, self._table(self._table(self._tables, "apps"), name))

    def for_app(self, name: str) -> AppSettings:
        table = self.as_written(name)
        self._checked(AppSettings, table | {"nodes": {}})  # so that an error is not repeated for every node
        inherited = {key: table[key] for key in _InheritedSettings.model_fields if key in table}
        nodes = self._table(table, "nodes")
        table["nodes"] = {key: _merged(inherited, self._table(nodes, key)) for key in nodes}
        return self._checked(AppSettings, table)

    def with_trial(self, name: str, trial: Trial) -> "Config":
        """The config of an app's trial arm."""
        own = {key: value for key, value in self.as_written(name).items() if key != "trial"}
        return Config(_merged(own, trial.changes), self._folder, f"{self.name}, in [trial]")

    def server(self, section: type[S]) -> S:
        return self.section("server", section)

    def section(self, name: str, section: type[S]) -> S:
        return self._checked(section, self._table(self._tables, name), f"{name}.")

    def _table(self, parent: Table, key: str) -> Table:
        table = parent.get(key, {})
        if not isinstance(table, dict):
            raise SetupError(f"{self.name}: `{key}` must be a table, such as [{key}].")
        return table

    def _checked(self, section: type[S], table: Table, prefix: str = "") -> S:
        try:
            return section.model_validate(table, context={"folder": self._folder})
        except ValidationError as error:
            raise SetupError(f"{self.name}: {prefix}{describe(error)}.") from error


def nearest_config(export: Path, folder: Path) -> Path | None:
    """The config beside an export, or else the config of the folder that is served."""
    return next(filter(Path.exists, (export.parent / FILE_NAME, folder / FILE_NAME)), None)


def _read(path: Path) -> Table:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SetupError(f"{path}: larger than the limit of 1 MB.")
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"{path}: cannot be read ({error.strerror}).") from error
    except UnicodeError as error:
        raise SetupError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise SetupError(f"{path}: nested too deeply.") from error
    except ValueError as error:
        raise SetupError(f"{path}: not valid TOML: {error}.{_remedy(text, str(error))}") from error


def _remedy(text: str, message: str) -> str:
    """A hint for a common TOML mistake. The line itself is not shown, as it may hold a secret."""
    place = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return next(
        (f" {remedy}" for pattern, remedy in _COMMON_MISTAKES.items() if re.search(pattern, line)), ""
    )


def _merged(base: Table, over: Table) -> Table:
    both = {key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict)}
    return base | over | {key: _merged(base[key], over[key]) for key in both}
