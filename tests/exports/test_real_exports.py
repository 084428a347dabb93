"""Apps that Dify's users published. They are not ours to ship, so these tests need CHATLOOM_TEST_DATA."""

import os
import re
from collections import Counter
from importlib import metadata

import pytest

from chatloom.runtime.check import check
from chatloom.services import Overrides, SharedServices
from tests.conftest import SHARED
from tests.exports.needs import NEEDS
from tests.exports.world import Needs, World

BUDGET = 600
NAMES = sorted(path.stem for path in (SHARED / "exports").glob("*.yml")) or ["none"]
FAIL_ON_DIFY_TOO = {"workflow-finetuning-dataflow": "SyntaxError"}
"""Its first code node is not Python: Markdown's stars were pasted around the comments."""
GIVE_NOTHING = {"workflow-start-only"}
STEP = re.compile(r"chatloom\.toml|`chatloom |pip install")
LONG_SLEEP = re.compile(r"time\.sleep\(\d\d+\)")


def test_check_finds_nearly_all_usable_and_names_each_step(shared):
    reports = [
        check(shared / "exports" / f"{name}.yml", None, SharedServices(None, Overrides())) for name in NAMES
    ]
    statuses = Counter(report.status for report in reports)
    assert not statuses["invalid"]
    assert statuses["ready"] + statuses["needs-setup"] >= 0.95 * len(reports)
    steps = [problem.message for report in reports for problem in report.problems if problem.kind == "setup"]
    assert len(steps) >= statuses["needs-setup"] > 0
    assert [step for step in steps if not STEP.search(step)] == []


@pytest.mark.parametrize("name", NAMES)
async def test_it_runs_to_its_end(name, shared, tmp_path):
    needs = NEEDS.get(name, Needs())
    absent = [package for package in needs.packages if not list(metadata.distributions(name=package))]
    if absent and not os.environ.get("CHATLOOM_TEST_INSTALLS"):
        pytest.skip(f"installs {', '.join(absent)}: set CHATLOOM_TEST_INSTALLS=1")
    path = tmp_path / f"{name}.yml"
    source = (shared / "exports" / path.name).read_text(encoding="utf-8")
    path.write_text(LONG_SLEEP.sub("pass", source), encoding="utf-8")  # one app waits out a rate limit

    results = await World(needs, tmp_path).play(path, [None, BUDGET, "auto"])

    if flaw := FAIL_ON_DIFY_TOO.get(name):
        assert all(flaw in result.error for result in results)
        assert any(
            flaw in problem.message
            for problem in check(path, None, SharedServices(None, Overrides())).problems
        )
        return
    assert [(result.status, result.error) for result in results] == [("succeeded", None)] * len(results)
    for result in results:
        ended = any(node.node_type in ("answer", "end") for node in result.nodes)
        assert ended or name in GIVE_NOTHING
        for node in result.nodes:
            is_over = any(call["budget"] == BUDGET and call["tokens"] > BUDGET for call in node.calls)
            assert not is_over or any(node.node_id in warning for warning in result.warnings)
