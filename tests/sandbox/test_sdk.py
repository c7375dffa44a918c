"""E2B's official npm packages accept e2bfs-sandbox, and a mount sees what they did."""

from pathlib import Path

import pytest

from harness import REPO, Guest, require, require_program, run


@pytest.fixture
def sdk(sandbox, environment):
    node = require_program("node")
    version = tuple(map(int, run(node, "--version").stdout.lstrip("v").split(".")[:2]))
    require(version >= (22, 19), "E2B's SDK needs Node 22.19 or later")
    require((REPO / "tests/node_modules/e2b").exists(), "`npm ci --prefix tests` has not been run")
    env = {**environment, "E2BFS_URL": sandbox.url, "E2BFS_TOKEN": sandbox.token}
    return lambda script: run(node, Path(__file__).with_name(script), env=env)


def test_files_and_commands(sdk, sandbox, mount):
    Guest(sandbox).write("sdk/given", "for the SDK")
    sdk("sdk-files.mjs")
    assert Guest(sandbox).read("sdk/left/made") == b"by a command\n"


def test_cells(sdk):
    sdk("sdk-cells.mjs")
