"""Deleted text is gone from SQLite's files, the full-text index included."""

import pytest

from chatloom.knowledge.settings import Chunking

FILLER = "\n\n".join(" ".join(f"w{line}n{word}" for word in range(40)) for line in range(100))


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.glob("store.db*"))


@pytest.mark.parametrize("kept", ["Kettles boil.", FILLER], ids=["one page", "many pages"])
@pytest.mark.parametrize("deleted", ["segment", "document", "file", "base"])
async def test_deleted_words_leave_the_file(open_library, write, tmp_path, deleted, kept):
    library = open_library(tmp_path / "store.db")
    await library.bases.create("kept")
    await library.documents.create("kept", "manual", f"Descale monthly.\n\n{kept}")
    # An index that was once larger keeps its levels, empty.
    for name in ("old", "older"):
        await library.documents.create("kept", name, FILLER * 3)
    for document in (await library.documents.page("kept", keyword="old")).items:
        await library.documents.delete("kept", document.id)
    # The index stores a term without the start that it shares with the term before, so the end is sought.
    for word in ("aaqzjxkv", "bbvkxjzq", "ccjqvzxk"):
        folder = write({"notes/note.txt": f"The password is {word}."}) / "notes"
        await library.add("notes", [folder])
        [document] = (await library.documents.page("notes")).items
        [segment] = (await library.segments.page("notes", document.id)).items
        assert word[2:].encode() in stored(tmp_path)

        if deleted == "segment":
            await library.segments.delete("notes", document.id, segment.id)
        elif deleted == "document":
            await library.documents.delete("notes", document.id)
        elif deleted == "file":
            (folder / "note.txt").unlink()
            await library.add("notes", [folder])
        else:
            await library.bases.delete("notes")

        assert word[2:].encode() not in stored(tmp_path)
        assert [hit.title for hit in await library.search("kept", "descale")] == ["manual"]


async def test_the_index_outlasts_a_thousand_merges(memory_library):
    library = memory_library
    await library.bases.create("notes")
    await library.documents.create("notes", "manual", FILLER)
    lines = "\n".join(f"note{n}" for n in range(1050))
    document = await library.documents.create("notes", "list", lines, chunking=Chunking(separator="\n"))
    for segment in (await library.segments.page("notes", document.id, limit=1050)).items:
        await library.segments.delete("notes", document.id, segment.id)
    assert [hit.title for hit in await library.search("notes", "w7n7 note7")][:1] == ["manual"]
