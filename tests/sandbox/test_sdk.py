"""E2B's official npm packages accept e2bfs-sandbox, and a mount sees what they did."""

from pathlib import Path

import pytest

from harness import Guest, run
from harness.support import require_sdk


@pytest.fixture
def sdk(sandbox, environment):
    node = require_sdk()
    env = {**environment, "E2BFS_URL": sandbox.url, "E2BFS_TOKEN": sandbox.token}
    return lambda script: run(node, Path(__file__).with_name(script), env=env)


def test_files_and_commands(sdk, sandbox, mount):
    Guest(sandbox).write("sdk/given", "for the SDK")
    sdk("sdk-files.mjs")
    assert Guest(sandbox).read("sdk/left/made") == b"by a command\n"


def test_cells(sdk):
    sdk("sdk-cells.mjs")
