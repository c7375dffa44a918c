"""What the tests are built from. conftest.py hands these out as fixtures."""

from .guest import Guest, quote
from .mounts import Mount, is_mounted
from .servers import Sandbox, Server
from .support import (
    BUILD,
    E2BCTL,
    E2BFS,
    LINKSIM,
    REPO,
    SANDBOX,
    free_port,
    require,
    require_program,
    run,
    sh,
    wait_until,
)

__all__ = [
    "BUILD",
    "E2BCTL",
    "E2BFS",
    "Guest",
    "LINKSIM",
    "Mount",
    "REPO",
    "SANDBOX",
    "Sandbox",
    "Server",
    "free_port",
    "is_mounted",
    "quote",
    "require",
    "require_program",
    "run",
    "sh",
    "wait_until",
]
