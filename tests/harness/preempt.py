"""Makes a race of a few instructions last for seconds."""

import re
from pathlib import Path

from .support import E2BFS, require_program, run


def preempting_in(function, environment, scratch):
    """The variables with which e2bfs logs "preempted" and stops, once that function unlocks."""
    library = scratch / "preempt.so"
    run(require_program("cc"), "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c"))
    symbols = run(require_program("nm"), "-S", E2BFS).stdout
    return {
        "LD_PRELOAD": library,
        "PREEMPT_IN": re.search(rf"^(\w+ \w+) T {function}$", symbols, re.MULTILINE)[1],
        "ASAN_OPTIONS": environment["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
