"""A long run of tests/replicas/fault_run.py.

    python benchmarks/faults.py [--faults 1000] [--seed 0] [--postgres]

With --postgres it starts a PostgreSQL of its own, which it also crashes and freezes. That needs initdb.
"""

import argparse
import logging
import random
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.replicas.fault_run import FaultRun
from tests.replicas.own_postgres import own_postgres

WEIGHTS = {"pause": 480, "disturb_database": 480, "kill": 30, "pause_past_the_lease": 5}
OF_POSTGRES = {"crash_database": 10, "freeze_database": 5}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("aiohttp.server").disabled = True  # the stand-in model notes every killed client
    weights = WEIGHTS | (OF_POSTGRES if arguments.postgres else {})
    faults = random.Random(arguments.seed).choices(list(weights), list(weights.values()), k=arguments.faults)
    with (
        tempfile.TemporaryDirectory() as name,
        own_postgres() if arguments.postgres else nullcontext() as own,
    ):
        run = FaultRun(Path(name), own.url if own else Path(name, "chatloom.db"), arguments.seed, own)
        run.run(faults)
    print(f"faults: {dict(run.faults)}\nwork: {dict(run.counts)}\nviolations: {len(run.violations)}")
    for violation in run.violations:
        print(f"  {violation}")
    acknowledged = sum(count for name, count in run.counts.items() if name.startswith("turns acknowledged"))
    if is_too_few := run.counts["turns audited"] < acknowledged / 3:
        print("Too few of the acknowledged turns were kept for the audit to mean much.")
    return bool(run.violations) or is_too_few


if __name__ == "__main__":
    raise SystemExit(main())
