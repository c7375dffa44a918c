"""For tests of e2bfs-sandbox itself: `sandbox` ignores E2BFS_TEST_URL and the switches."""

from contextlib import ExitStack

import pytest

from harness import Sandbox


@pytest.fixture(scope="module")
def arguments():
    """A module overrides this to give its sandbox options."""
    return ()


@pytest.fixture(scope="module")
def sandbox(arguments, tmp_path_factory):
    """Shared by the tests of a module."""
    server = Sandbox(tmp_path_factory.mktemp("sandbox"), *arguments)
    with ExitStack() as cleanup:
        cleanup.callback(server.stop)
        yield server.start()


@pytest.fixture
def inside(sandbox):
    """A Guest of that sandbox, in a directory of its own."""
    return sandbox.guest()
