import asyncio
from pathlib import Path

import pytest
from click.testing import CliRunner

from chatloom.cli import main
from chatloom.errors import InputError, ModelError, NotFoundError
from chatloom.knowledge.indexing import files, folders, index
from chatloom.knowledge.settings import Chunking, RetrievalSettings


async def found(library, query, base="shop"):
    return [hit.content for hit in await library.search(base, query)]


async def test_adding_again_changes_only_what_changed(library, write):
    folder = write({"a.md": "# Size\nLarge\n# Price\nCheap", "b.md": "Toaster", "sub/c.md": "Blender"})
    assert (await library.add("shop", [folder])).added == ["a.md", "b.md", "sub/c.md"]
    ids = {
        word: (await library.search("shop", word))[0].segment_id
        for word in ("large", "cheap", "toaster", "blender")
    }

    write({"a.md": "# Price\nDear\n# Size\nLarge"})
    (folder / "b.md").unlink()
    report = await library.add("shop", [folder])
    assert (report.added, report.updated, report.unchanged, report.removed) == (
        [],
        ["a.md"],
        ["sub/c.md"],
        ["b.md"],
    )
    assert await library.missing([*ids.values(), "remote-id"]) == {ids["cheap"], ids["toaster"]}
    assert await found(library, "cheap toaster") == []
    [large] = await library.search("shop", "large")
    assert (large.segment_id, large.segment_position) == (ids["large"], 2)


async def test_an_unreadable_file_is_reported_and_the_rest_go_in(memory_library, write):
    folder = write(
        {"a.txt": "Kettle", "b.pdf": "junk", "c.png": "", "~$d.docx": "", ".git/e.md": "", "f.env": ""}
    )
    report = await memory_library.add("shop", [folder, folder / "absent.md"])
    assert (report.added, report.skipped) == (["a.txt"], ["c.png", "f.env"])
    assert [message.partition(":")[0] for message in report.failed] == ["absent.md", "b.pdf"]

    (folder / "a.txt").write_bytes(bytes(range(256)))
    assert len((await memory_library.add("shop", [folder / "a.txt"])).failed) == 1
    assert await found(memory_library, "kettle") == ["Kettle"]


async def test_a_mistyped_path_makes_no_base(memory_library, tmp_path):
    with pytest.raises(InputError, match="typo: cannot be read"):
        await memory_library.add("shop", [tmp_path / "typo"])
    assert await memory_library.list() == []


async def test_files_of_one_name_in_two_folders(memory_library, write):
    root = write({"docs/faq.md": "Kettle", "docs2/faq.md": "Toaster"})
    for name in ("docs", "docs2", "docs"):
        await memory_library.add("shop", [root / name])
    assert sorted(await found(memory_library, "kettle toaster")) == ["Kettle", "Toaster"]
    await memory_library.remove("shop", [root / "docs"])
    assert await found(memory_library, "kettle toaster") == ["Toaster"]
    await memory_library.remove("shop", [Path("faq.md")])
    assert (await memory_library.bases.get("shop")).document_count == 0


async def test_chunking_is_remembered_until_it_is_changed(memory_library, write):
    folder = write({"a.txt": "One kettle;Two kettles"})
    await memory_library.add("shop", [folder], Chunking(separator=";"))
    assert (await memory_library.add("shop", [folder])).unchanged == ["a.txt"]
    assert len(await found(memory_library, "kettle")) == 2
    await memory_library.add("shop", [folder], Chunking())
    assert len(await found(memory_library, "kettle")) == 1


async def test_an_interrupted_update_leaves_the_old_document_whole(library, write, monkeypatch):
    folder = write({"a.md": "Old kettle"})
    await library.add("shop", [folder])
    write({"a.md": "New kettle"})
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(index, "add", lambda *_: 1 / 0)  # the last step, after the old segments are deleted
        await library.add("shop", [folder])
    assert await found(library, "kettle") == ["Old kettle"]
    assert (await library.add("shop", [folder])).updated == ["a.md"]


async def test_two_replicas_add_the_same_folder_at_once(database_location, open_library, write):
    folder = write({f"{number}.md": f"Kettle {number}" for number in range(10)})
    replicas = [open_library(database_location) for _ in range(2)]
    await asyncio.gather(*(replica.add("shop", [folder]) for replica in replicas))
    [base] = await replicas[0].list()
    assert (base.document_count, base.segment_count) == (10, 10)


async def test_a_folder_base_follows_its_folder(memory_library, write, monkeypatch):
    monkeypatch.setattr(folders, "RESCAN_SECONDS", 0)
    monkeypatch.setattr(folders, "SCAN_SHARE", float("inf"))
    folder = write({"a.md": "Red kettle", "b.md": "Blue kettle"})
    assert len(await found(memory_library, "kettle", await memory_library.folder(folder))) == 2
    (folder / "a.md").unlink()
    write({"b.md": "Green kettle"})
    assert await found(memory_library, "kettle", await memory_library.folder(folder)) == ["Green kettle"]
    await memory_library.remove(await memory_library.folder(folder))
    assert await found(memory_library, "kettle", await memory_library.folder(folder)) == ["Green kettle"]


async def test_a_removed_base_leaves_nothing_for_its_successor(library, write):
    await library.add("shop", [write({"a.md": "Kettle"})])
    [hit] = await library.search("shop", "kettle")
    await library.remove("shop")
    assert await library.missing([hit.segment_id]) == {hit.segment_id}
    with pytest.raises(NotFoundError, match='no knowledge base "shop"'):
        await library.search("shop", "kettle")
    await library.add("shop", [write({"a.md": "Toaster"})])
    assert await found(library, "kettle") == []


async def test_new_files_are_cut_as_was_last_asked(memory_library, write):
    await memory_library.add("shop", [write({"a.txt": "Toaster"})])
    await memory_library.add("shop", [write({})], Chunking(separator=";"))
    await memory_library.add("shop", [write({"b.txt": "One kettle;Two kettles"})])
    assert len(await found(memory_library, "kettle")) == 2


async def test_a_separator_does_not_part_a_sheets_rows_from_their_header(memory_library, write):
    await memory_library.add("shop", [write({"a.csv": "问题,答案\n能退吗？,能。"})], Chunking(separator="\n"))
    assert await found(memory_library, "能退吗") == ["question:能退吗？ \nanswer:能。"]


async def test_a_file_that_grows_after_it_is_listed_is_read_whole(memory_library, write):
    folder = write({"a.txt": "Red"})
    await memory_library.add("shop", [folder], progress=lambda _: write({"a.txt": "Red and blue kettles"}))
    assert await found(memory_library, "kettle") == ["Red and blue kettles"]


async def test_a_link_to_a_folder_is_reported(memory_library, write):
    root = write({"docs/a.md": "Kettle", "more/b.md": "Toaster"})
    (root / "docs/more").symlink_to(root / "more")
    assert (await memory_library.add("shop", [root / "docs"])).skipped == ["more"]


def test_the_first_of_many_files_is_not_taken_for_the_bases_name(write, monkeypatch):
    monkeypatch.chdir(write({"a.md": "Kettle", "b.md": "Toaster"}))
    ran = CliRunner().invoke(main, ["knowledge", "add", "a.md", "b.md"])
    assert ran.exit_code and "Name the base first" in ran.stderr


def test_a_base_may_be_named_after_a_site_and_a_file_may_start_with_a_tilde(write, monkeypatch):
    monkeypatch.chdir(write({"~draft.md": "Kettle"}))
    ran = CliRunner().invoke(main, ["knowledge", "add", "example.org", "~draft.md"])
    assert "1 added" in ran.stdout, ran.output


def test_the_command_names_what_it_left_out(write):
    folder = write({"a.html": "<s>30</s> 60 days"})
    result = CliRunner().invoke(main, ["knowledge", "add", "shop", str(folder)])
    assert (result.exit_code, result.stdout) == (0, "shop: 1 added.\n")
    assert "a.html: left out struck-out text." in result.stderr


async def test_files_that_an_earlier_release_read_are_named_and_can_be_read_again(
    library, write, monkeypatch
):
    folder = write({"a.txt": "60 days"})
    with monkeypatch.context() as earlier:
        earlier.setattr(files, "VERSION", "")
        earlier.setattr(files, "read_document", lambda *_: ("3060 days", []))
        await library.add("shop", [folder])
    report = await library.add("shop", [folder])
    assert report.unchanged == ["a.txt"] and "--reread" in report.warnings[0]
    assert (await library.add("shop", [folder], reread=True)).updated == ["a.txt"]
    assert await found(library, "days") == ["60 days"]
    assert (await library.add("shop", [folder])).warnings == []


@pytest.mark.parametrize("error", [None, ModelError("Down.")])
async def test_a_folder_is_embedded_at_once_or_else_searched_by_words(memory_library, models, write, error):
    models.error = error
    folder = write({"a.md": "A steel kettle", "b.md": "A quick refund"})
    base = await memory_library.folder(folder, RetrievalSettings(embedder="any:model"))
    assert (await found(memory_library, "kettle" if error else "水壶", base))[0] == "A steel kettle"
