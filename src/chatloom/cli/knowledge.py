"""`chatloom knowledge`."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from chatloom.cli import options, terminal
from chatloom.cli.layout import counted, indexing_progress, local_time, table
from chatloom.config import AppSettings, Config
from chatloom.documents import is_document
from chatloom.errors import InputError
from chatloom.knowledge.library import Library
from chatloom.knowledge.records import Hits, RetrievalOptions, UpdateReport
from chatloom.knowledge.search.ranking import MAX_TOP_K
from chatloom.knowledge.settings import Chunking, DifyDataset, name_or_folder
from chatloom.outbound import Outbound
from chatloom.services import Overrides, SharedServices
from chatloom.settings import default_database, describe
from chatloom.values import clean_text

T = TypeVar("T")

_MAX_SKIPPED_NAMES = 5

_config = click.option(
    "--config",
    type=options.PATH,
    metavar="FILE",
    help="For its providers and [retrieval]. By default, chatloom.toml in this folder.",
)
_embedder = click.option(
    "--embedder",
    metavar="SPEC",
    help="Search by meaning too: `local`, or PROVIDER:NAME of an embedding model.",
)


@click.group("knowledge")
def command() -> None:
    """Fill, search and remove knowledge bases."""


@command.command()
@click.argument("name")
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@click.option("--chunk-size", "size", type=int, metavar="N", help="The most characters in a segment.")
@click.option("--overlap", type=int, metavar="N", help="Characters that a segment repeats of the one before.")
@click.option("--separator", metavar="TEXT", help="Cut here, not by structure. \\n is a line end.")
@click.option("--child-size", type=int, metavar="N", help="Search pieces of this size; return their segment.")
@click.option("--metadata", multiple=True, metavar="NAME=VALUE", help="For retrieval nodes' filters.")
@click.option("--description", metavar="TEXT", help="What the base is about, for a model that picks one.")
@click.option("--reread", is_flag=True, help="Read even unchanged files, as after an upgrade.")
@_embedder
@_config
def add(
    name: str,
    paths: Sequence[Path],
    metadata: Sequence[str],
    description: str | None,
    reread: bool,
    embedder: str | None,
    config: Path | None,
    **chunking_flags: Any,
) -> None:
    """Add files and folders to a base, making it if need be. Adding again updates only what changed.

    A file that cannot be read is reported, the rest go in, and the exit code is 1.
    """
    if is_document(name) and os.path.isfile(name):  # noqa: PTH113  (`Path` raises on a long name)
        raise InputError(
            f"{name} looks like a file. Name the base first: chatloom knowledge add NAME {name} ..."
        )
    settings = _settings(config)
    chunking = _chunking(chunking_flags) or settings.retrieval.chunking
    if malformed := [pair for pair in metadata if "=" not in pair]:
        raise InputError(f"Write --metadata NAME=VALUE, not `{malformed[0]}`.")
    details: dict[str, Any] = {
        "embedder": embedder or settings.retrieval.embedder,
        "description": description,
        "reread": reread,
        "metadata": dict(pair.split("=", 1) for pair in metadata) or None,
    }
    with indexing_progress() as progress:
        report = _in_library(
            lambda library: library.add(name, paths, chunking, progress, **details), settings
        )
    _show(name, report)


@command.command()
@click.argument("name")
@click.option("--dify", required=True, metavar="URL", help="The API's address, ending in /v1.")
@click.option("--dataset", required=True, metavar="ID", help="The dataset's id there.")
@click.option(
    "--key", required=True, envvar="DIFY_DATASET_KEY", show_envvar=True, help="A knowledge API key."
)
@_embedder
@_config
def pull(name: str, dify: str, dataset: str, key: str, embedder: str | None, config: Path | None) -> None:
    """Copy a Dify dataset's segments into a base. Pulling again updates the copy."""
    settings, source = _settings(config), DifyDataset(dify=dify, key=key, dataset=dataset)

    async def copy(library: Library) -> UpdateReport:
        outbound, spec = Outbound(settings.network), embedder or settings.retrieval.embedder
        try:
            with indexing_progress() as progress:
                return await library.pull(name, source, outbound, progress, embedder=spec)
        finally:
            await outbound.close()

    _show(name, _in_library(copy, settings))


@command.command()
@click.argument("name")
@click.argument("query")
@click.option("-n", "--count", type=click.IntRange(1, MAX_TOP_K), default=4, show_default=True, metavar="N")
@options.as_json
@_config
def search(name: str, query: str, count: int, as_json: bool, config: Path | None) -> None:
    """Show what a retrieval node would find, best first. NAME is a base, or else a folder."""
    settings = _settings(config)

    async def find(library: Library) -> Hits:
        base = name if await library.lookup([clean_text(name)]) else name_or_folder(name)
        if isinstance(base, Path):
            with indexing_progress() as progress:
                base = await library.folder(base, settings.retrieval, progress)
        return await library.search(base, query, RetrievalOptions(count))

    hits = _in_library(find, settings)
    for note in hits.notes:
        terminal.warn(note)
    if as_json:
        terminal.say_json(
            [
                {"title": h.title, "content": h.content, "score": h.score, "metadata": h.doc_metadata}
                for h in hits
            ]
        )
        return
    for hit in hits:
        terminal.say(f"{hit.score:.2f}  {hit.title}", bold=True)
        terminal.say(indent(hit.content, "      "), end="\n\n")
    if not hits:
        terminal.note("Nothing was found.")


@command.command("list")
@options.as_json
def list_bases(as_json: bool) -> None:
    """List the bases."""
    bases = _in_library(Library.list)
    if as_json:
        terminal.say_json([asdict(base) | {"chunking": base.chunking.model_dump()} for base in bases])
    elif bases:
        rows = [
            (b.name, b.document_count, b.segment_count, b.embedder or "-", local_time(b.updated_at))
            for b in bases
        ]
        table(("Name", "Documents", "Segments", "Embedder", "Updated"), rows)
    else:
        terminal.note("There is no knowledge base yet. Make one with `chatloom knowledge add NAME PATH`.")


@command.command()
@click.argument("name")
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[PATH]...")
def remove(name: str, paths: Sequence[Path]) -> None:
    """Remove a base; or only the documents that came from these paths, or have these names."""
    removed = _in_library(lambda library: library.remove(name, paths)).removed
    terminal.say(
        f"Removed {counted(len(removed), 'document')}{' from' if paths else ' and the base'} {name}."
    )


def _settings(config: Path | None) -> AppSettings:
    return Config.load(config, beside=Path()).for_app("")


def _chunking(flags: dict[str, Any]) -> Chunking | None:
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Chunking(**given) if given else None
    except ValidationError as error:
        raise InputError(f"The documents cannot be cut so: {describe(error)}.") from error


def _in_library(work: Callable[[Library], Awaitable[T]], settings: AppSettings | None = None) -> T:
    async def run() -> T:
        shared = SharedServices(default_database(), Overrides())
        if settings:
            shared.use_providers(settings)
        try:
            return await work(shared.library)
        finally:
            await shared.close()

    return asyncio.run(run())


def _show(name: str, report: UpdateReport) -> None:
    if skipped := report.skipped:
        named = ", ".join(skipped[:_MAX_SKIPPED_NAMES]) + (", …" if skipped[_MAX_SKIPPED_NAMES:] else "")
        terminal.note(f"Passed over, as not documents or as holding no text ({len(skipped):,}): {named}")
    for message in report.warnings:
        terminal.warn(message)
    for message in report.failed:
        terminal.error(message)
    counts = [
        f"{len(names):,} {what}" for what, names in asdict(report).items() if names and what != "warnings"
    ]
    terminal.say(f"{name}: {', '.join(counts) or 'no documents'}.")
    if report.failed:
        raise SystemExit(1)
