import random
import sys

import pytest

from tests.replicas.fault_run import FaultRun


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals, to pause a process")
def test_no_acknowledged_work_is_lost_doubled_or_shown_to_another(tmp_path, database_location):
    faults = ["kill", *["pause", "disturb_database"] * 10]
    random.Random(0).shuffle(faults)
    run = FaultRun(tmp_path, database_location, seed=0)
    run.run(faults)
    assert run.violations == []
    assert run.counts["turns audited"]
