"""The `knowledge` key and the `[datasets]` and `[retrieval]` tables of the config."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationInfo, model_validator

from chatloom.settings import Settings, expand_home

MAX_SEGMENT = 50_000
"""Characters in a segment."""


def name_or_folder(text: str | Path, beside: Path = Path()) -> str | Path:
    """A `Path` if the text is written as a path or names a folder that exists; otherwise a base's name."""
    folder = beside / expand_home(text)
    if isinstance(text, Path) or text.startswith((".", "~")) or "/" in text or "\\" in text:
        return folder
    return folder if text and folder.is_dir() else text


def _local(value: Any, info: ValidationInfo) -> Any:
    beside = Path((info.context or {}).get("folder", ""))
    return name_or_folder(value, beside) if isinstance(value, str) else value


LocalBase = Annotated[str | Path, BeforeValidator(_local)]


class Chunking(Settings):
    """How a document is cut into segments. Sizes are in characters, as in Dify."""

    size: int | None = Field(None, ge=20, le=MAX_SEGMENT)
    """By default about 300 tokens: 1,200 characters of English, or 400 of Chinese."""
    overlap: int = Field(0, ge=0)
    separator: str = ""
    """Cut here rather than by structure."""
    child_size: int | None = Field(None, ge=20, le=MAX_SEGMENT)
    """Search pieces of this size, and return the segment that holds the piece."""
    child_separator: str = ""
    whole_document: bool = False
    """Make the document one segment, to be searched by its children."""
    collapse_spaces: bool = False
    remove_urls: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.overlap > (most := (self.size or 400) // 2):
            raise ValueError(f"overlap can be at most half the size, which is {most}")
        if (self.whole_document or self.child_separator) and not self.child_size:
            raise ValueError("whole_document and child_separator need a child_size")
        return self


class DifyDataset(Settings):
    """A dataset that stays on a Dify server."""

    dify: str
    """The server's API address, such as https://api.dify.ai/v1."""
    key: str = Field(repr=False)
    dataset: str = ""
    """The dataset's id on that server, if it differs from the id in the export."""
    description: str = ""


class ExternalService(Settings):
    """A service that speaks Dify's External Knowledge API."""

    external: str
    key: str = Field("", repr=False)
    knowledge_id: str
    description: str = ""


def _kind(value: Any) -> str | None:
    if isinstance(value, str | Path):
        return "base"
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return next((kind for kind in ("dify", "external") if kind in keys), None)


Binding = Annotated[
    Annotated[LocalBase, Tag("base")]
    | Annotated[DifyDataset, Tag("dify")]
    | Annotated[ExternalService, Tag("external")],
    Discriminator(
        _kind,
        custom_error_type="binding",
        custom_error_message="give a base's name, a folder, or a table with `dify` or `external`",
    ),
]


class RetrievalSettings(Settings):
    embedder: str | None = None
    """The model that gives vectors to the documents added from now on."""
    reranker: str | None = None
    """The model for nodes that ask for reranking."""
    threshold: float | None = Field(None, ge=0, le=1)
    """The lowest score to return. It replaces the export's, which was tuned on Dify's scores."""
    chunking: Chunking | None = None


class KnowledgeSettings(Settings):
    knowledge: LocalBase | None = None
    """The base for every dataset that has no other binding."""
    datasets: dict[str, Binding] = Field(default_factory=dict)
    retrieval: RetrievalSettings = Field(default_factory=RetrievalSettings)
