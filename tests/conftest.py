import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("CHATLOOM_TEST_DATA") or Path(__file__).parents[2] / "shared")
NO_SHARED_DATA = "third-party test data is absent: set CHATLOOM_TEST_DATA to its folder"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A home of the test's own, and no provider key of the developer's."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CHATLOOM_HOME", str(folder))
    monkeypatch.delenv("CHATLOOM_DATABASE_URL", raising=False)
    monkeypatch.setenv("CHATLOOM_OCR", "0")  # results must not depend on whether the extra is installed
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture(scope="session")
def shared():
    """Third-party data that is kept beside the checkout."""
    if not (SHARED / "exports").is_dir():
        pytest.skip(NO_SHARED_DATA)
    return SHARED


@pytest.fixture(scope="session")
def real_models():
    """Asked for by tests that download a model and run it."""
    if not os.environ.get("CHATLOOM_TEST_MODELS"):
        pytest.skip("needs a downloaded model: install the `local` extra and set CHATLOOM_TEST_MODELS=1")


@pytest.fixture(autouse=True)
def _day_of_retirements(monkeypatch):
    """So that the models of the tests' apps are not retired as time passes."""
    monkeypatch.setattr("chatloom.models.retirement.today", lambda: "2026-08-01")


@pytest.fixture
def postgres_url():
    """A new, empty database on the server that CHATLOOM_TEST_POSTGRES names."""
    server = os.environ.get("CHATLOOM_TEST_POSTGRES")
    if not server:
        pytest.skip("needs PostgreSQL: set CHATLOOM_TEST_POSTGRES to a server's URL")
    import psycopg

    name = f"test_{os.urandom(8).hex()}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield f"{server.rpartition('/')[0]}/{name}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database_location(request, home):
    """Runs the test once on each database."""
    return str(home / "chatloom.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _no_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _no_skip((yield))


def _no_skip(report):
    """CI provides all but others' data, so there any other skip is a check that has stopped running."""
    is_strict = os.environ.get("CHATLOOM_TEST_NO_SKIPS")
    if is_strict and report.skipped and NO_SHARED_DATA not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"Skipped, which CI does not allow: {report.longrepr}"
    return report
