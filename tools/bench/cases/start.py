"""The first mount of a sandbox, which has to put e2bfs-guest there."""

import os
import time

from ..case import BASELINE, Case, as_baseline
from ..links import FAR
from ..mounts import E2bfs
from ..servers import local_sandbox
from ..system import Unavailable, expect
from ..targets import Within
from ..trial import Trial


def mount_and_list(trial: Trial) -> None:
    if not trial.envd.external:
        trial.envd = trial.cleanup.enter_context(local_sandbox(trial.scratch / "sandbox"))
    # These are made on first use, which is not to be timed.
    _ = trial.directory, trial.url
    start = time.perf_counter()
    names = os.listdir(E2bfs(trial).work)
    trial.seconds = time.perf_counter() - start
    expect(names, [], "names")


def first_mount(trial: Trial) -> None:
    if trial.envd.external and trial.envd.has_been_mounted:
        raise Unavailable("each run needs an envd that has never been mounted")
    mount_and_list(trial)


CASES = [
    Case(
        "first-mount",
        "from starting e2bfs to a listing",
        1,
        "times",
        {FAR: {"e2bfs": first_mount, BASELINE: as_baseline(mount_and_list)}},
        [Within(0.4, rival=BASELINE, link=FAR)],
    ),
]
