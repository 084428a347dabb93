"""All that programs can depend on, as lines.

`python -m tests.release.surface` adds the new ones to surface.txt, unless a promise is broken.
With `--check` it only lists what is broken.
"""

import argparse
import sys
from pathlib import Path

from tests.release import declared
from tests.release.observed import observed
from tests.release.promises import breaks
from tests.release.variables import variables

SNAPSHOT = Path(__file__).with_name("surface.txt")
PARTS = {
    declared.python: ("python",),
    declared.commands: ("command",),
    declared.requests: ("route",),
    declared.files: ("config", "test-file"),
    variables: ("environment", "provider"),
    observed: ("reply", "json", "metric"),
}
"""What describes the code, and the words that its lines begin with."""
KINDS = [kind for kinds in PARTS.values() for kind in kinds]


def surface(kinds=KINDS):
    lines = (line for describe, made in PARTS.items() if set(made) & set(kinds) for line in describe())
    return {line for line in lines if line.split()[0] in kinds}


def promised(kinds=None):
    lines = SNAPSHOT.read_text(encoding="utf-8").splitlines()
    return {line for line in lines if kinds is None or line.split()[0] in kinds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", nargs="*", choices=KINDS, help="The kinds of line; by default all.")
    check = parser.parse_args().check
    before, present = promised(check or None), surface(check or KINDS)
    if broken := breaks(before, present):
        sys.exit("\n".join(broken))
    if check is None:
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(before | present)), encoding="utf-8")
        print(f"Added {len(present - before)} lines. Read them with `git diff`: each is kept for ever.")


if __name__ == "__main__":
    main()
