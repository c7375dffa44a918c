"""How soon a change in the sandbox shows, and what an unused mount costs."""

import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..case import Case
from ..links import FAR
from ..mounts import E2bfs
from ..system import Failed, background, first_line, require, wait_until
from ..targets import Silent, Within
from ..trial import Trial

PATIENCE_SECONDS = 5
# A mount listens for five seconds after its last call, and holds its stream for three more.
SETTLE_SECONDS = 9


def time_changes(trial: Trial, mount: E2bfs, change: str, wait_for: Callable[[int], None]) -> None:
    """Makes change number $n again and again. The server must share our clock."""
    script = f"""
        cd {shlex.quote(trial.directory)}
        for n in {{1..{trial.amount}}}; do sleep 0.13; echo $EPOCHREALTIME; {change}; done
    """
    seen = []
    with ThreadPoolExecutor(1) as pool:
        made = pool.submit(trial.envd.shell, script)
        for number in range(1, trial.amount + 1):
            wait_for(number)
            seen.append(time.time())
    trial.take_delays(mount.pid, [at - float(t) for at, t in zip(seen, made.result().split())])


def reach_stat(trial: Trial) -> None:
    trial.envd.shell(f"touch {shlex.quote(trial.directory)}/log")
    mount = E2bfs(trial)
    log = mount.work / "log"
    log.stat()

    def wait_for(number: int) -> None:
        wait_until(lambda: log.stat().st_size >= number, "stat", PATIENCE_SECONDS)

    time_changes(trial, mount, "echo >>log", wait_for)


def reach_watcher(trial: Trial) -> None:
    mount = E2bfs(trial)
    os.listdir(mount.work)
    command = (require("inotifywait", "inotify-tools"), "-m", "-e", "create", "--format", "%f")
    outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with background(*command, mount.work, **outputs) as watch:
        while "established" not in first_line(watch):
            pass
        assert watch.stdout
        output, heard = watch.stdout.fileno(), bytearray(b"\n")

        def wait_for(number: int) -> None:
            while b"\n%d\n" % number not in heard:
                if not select.select([output], [], [], PATIENCE_SECONDS)[0] or watch.poll():
                    raise Failed("the watcher heard nothing")
                heard.extend(os.read(output, 4096))

        time_changes(trial, mount, ": >$n", wait_for)


def stay_idle(trial: Trial) -> None:
    mount = E2bfs(trial)
    (mount.work / "file").write_text("used")
    os.listdir(mount.work)
    time.sleep(SETTLE_SECONDS)
    file = shlex.quote(f"{trial.directory}/file")
    with trial.count_traffic(), trial.measure(mount.pid):
        trial.envd.shell(f"for n in {{1..{trial.amount}}}; do echo $n >{file}; sleep 1; done")


CASES = [
    Case(
        "event-stat",
        "from a change in the sandbox to `stat`, nine in ten",
        20,
        "times",
        {FAR: {"e2bfs": reach_stat}},
        [Within(0.1, link=FAR)],
    ),
    Case(
        "event-watcher",
        "the same, to `inotifywait`",
        20,
        "times",
        {FAR: {"e2bfs": reach_watcher}},
        [Within(0.1, link=FAR)],
    ),
    Case(
        "idle",
        "an unused mount of a busy sandbox",
        10,
        "seconds",
        {FAR: {"e2bfs": stay_idle}},
        [Silent(link=FAR)],
        once={FAR: ("e2bfs",)},
    ),
]
