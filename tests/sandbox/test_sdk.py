"""E2B's official npm packages accept e2bfs-sandbox, and a mount sees what they did."""

from pathlib import Path

import pytest

from harness import run
from harness.support import require_sdk


@pytest.fixture
def sdk(sandbox, environment):
    node = require_sdk()
    env = {**environment, "E2BFS_URL": sandbox.url, "E2BFS_TOKEN": sandbox.token}
    return lambda script: run(node, Path(__file__).with_name(script), env=env)


def test_files_and_commands(sdk, sandbox, mount):
    shared = mount("cache_timeout=0", server=sandbox, writeback=False).path / "home/sdk"
    shared.mkdir()
    (shared / "given").write_text("for the SDK")
    sdk("sdk-files.mjs")
    left = {path.name: path.read_text() for path in (shared / "left").iterdir()}
    assert left == {"a b+ü.txt": "from the SDK", "made": "by a command\n"}
    assert (shared / "noise").read_bytes() == (sandbox.home / "sdk/noise").read_bytes()


def test_cells(sdk):
    sdk("sdk-cells.mjs")
