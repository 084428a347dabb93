import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from chatloom.cli import main
from tests.models.mock import MockProvider

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("curl")), reason="needs bash and curl")
@pytest.mark.parametrize("guide", ["moving.md", "moving.zh-CN.md"])
def test_the_guide_leads_from_an_export_to_a_served_app(guide, tmp_path):
    shutil.copy(ROOT / "examples/kept-evidence/support.yml", tmp_path)
    shutil.copytree(ROOT / "examples/kept-evidence/docs", tmp_path / "docs")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    steps = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / guide).read_text(encoding="utf-8"), re.M | re.S)
    script = "set -e; trap 'kill %1; wait' EXIT\n" + "".join(steps).replace("8000", port)
    with MockProvider("A reply.") as provider:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | {"PATH": path, "OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "key"}
        done = subprocess.run(
            ["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout[done.stdout.rindex('{"task_id"') :])["answer"] == "A reply."
    comparison = json.dumps(provider.requests[1].json["messages"])
    assert "900 g" in comparison
    assert "1,400 g" in comparison


@pytest.mark.parametrize("readme", ["README.md", "README.zh-CN.md"])
def test_the_readmes_commands_run_as_they_stand(readme, monkeypatch):
    """All but `serve`, which the guide's test starts."""
    block = re.search(r"^cd .*?(?=^chatloom serve)", (ROOT / readme).read_text(encoding="utf-8"), re.M | re.S)
    (_, folder), *commands = (shlex.split(line, comments=True) for line in block[0].splitlines())
    monkeypatch.chdir(ROOT / folder)
    with MockProvider("A reply.") as provider:
        environment = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "key"}
        for _, *arguments in commands:
            result = CliRunner(env=environment).invoke(main, arguments, "Alder 退货\n")
            assert result.exit_code == 0, result.output
    assert [call.json["model"] for call in provider.requests] == ["gpt-6-luna"]
