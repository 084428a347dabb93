from tests.cli.conftest import chatloom, folder, provider  # noqa: F401
