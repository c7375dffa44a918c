"""Trees of 4 KiB files, where round trips are all that counts."""

import shlex
import time
from dataclasses import replace
from pathlib import Path

from ..case import Case
from ..inputs import SMALL_FILE, digest, digest_script
from ..links import FAR, LOOPBACK
from ..mounts import E2bfs, Mount, on_mounts
from ..rsync import Daemon
from ..system import environment, expect, require, run
from ..targets import AtMost, Faster, Requests, Within
from ..trial import Trial

PEERS = ("sshfs", "rclone")
WRITEBACK = "e2bfs-writeback"
# A checkout has fuller directories than the trees that are copied.
CHECKOUT_DIRECTORY = 100


def copy_one(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.file(SMALL_FILE)
    trial.measure_each(mount.pid, lambda n: run("cp", source, mount.work / str(n)), trial.amount)
    mount.check(source, str(trial.amount))


def copy(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.tree(trial.amount)
    (mount.work / "tree").mkdir()
    with trial.measure(mount.pid):
        run("cp", "-r", f"{source}/.", mount.work / "tree")
        mount.settle(source, "tree")
    mount.check(source, "tree")


def sdk_copy(trial: Trial) -> None:
    source, target = trial.inputs.tree(trial.amount), f"{trial.directory}/tree"
    trial.measure_sdk("files.mjs", "writeTree", source, target)
    expect(trial.envd.shell(digest_script(target)), digest(source), "bytes on the server")


def rsync(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.tree(trial.amount)
    (mount.work / "tree").mkdir()
    with trial.measure(mount.pid):
        run(require("rsync", "rsync"), "-a", f"{source}/", mount.work / "tree")
        mount.settle(source, "tree")
    mount.check(source, "tree")


def daemon_rsync(trial: Trial) -> None:
    source, daemon = trial.inputs.tree(trial.amount), Daemon(trial)
    daemon.measure("-a", f"{source}/", daemon.url("tree"))
    expect(digest(daemon.served / "tree"), digest(source), "bytes on the server")


def tar(trial: Trial, mount: Mount) -> None:
    source, archive = trial.inputs.tree(trial.amount), trial.scratch / "tree.tar"
    mount.place(source, "tree")
    with trial.measure(mount.pid):
        run("tar", "-cf", archive, "-C", mount.work, "tree")
    run("tar", "-xf", archive, "-C", trial.scratch)
    expect(digest(trial.scratch / "tree"), digest(source), "bytes")


def git(directory: Path, *arguments: str) -> str:
    env = environment(GIT_CONFIG_GLOBAL="/dev/null", GIT_CONFIG_NOSYSTEM="1")
    return run(require("git", "git"), "-C", directory, *arguments, env=env)


def repository(trial: Trial) -> Path:
    """Its index goes by size and time alone, so that it is as valid on a server as here."""
    root = trial.inputs.tree(trial.amount, CHECKOUT_DIRECTORY)
    if not (root / ".git").exists():
        git(root, "init", "-q", "--template=")
        for setting in (
            "core.checkStat minimal",
            "core.trustctime false",
            "core.bigFileThreshold 1",  # Straight into a pack, as after a clone.
            "core.compression 0",
            "gc.auto 0",
            "user.name bench",
            "user.email bench@localhost",
        ):
            git(root, "config", *setting.split())
        git(root, "add", ".")
        git(root, "commit", "-qm", "Add the tree")
    return root


def git_status(trial: Trial, mount: Mount) -> None:
    mount.place(repository(trial), "tree")
    with trial.measure(mount.pid):
        changes = git(mount.work / "tree", "status", "--porcelain")
    expect(changes, "", "list of changes")


def git_status_again(trial: Trial) -> None:
    mount = E2bfs(trial)
    mount.place(repository(trial), "tree")
    git(mount.work / "tree", "status", "--porcelain")
    trial.envd.shell(f"echo changed >{shlex.quote(trial.directory)}/tree/d0000/f000000")
    time.sleep(3)
    with trial.count_traffic(), trial.measure(mount.pid):
        changes = git(mount.work / "tree", "status", "--porcelain")
    expect(changes, " M d0000/f000000\n", "list of changes")


def list_directory(trial: Trial) -> None:
    trial.envd.shell(f"cd {shlex.quote(trial.directory)}; seq {trial.amount} | xargs touch")
    mount = E2bfs(trial)
    with trial.measure(mount.pid):
        lines = run("ls", "-l", mount.work).splitlines()[1:]
    names = sorted(int(line.split()[-1]) for line in lines)
    expect(names, list(range(1, trial.amount + 1)), "names")


RSYNC = Case(
    "rsync",
    "`rsync -a` to the server",
    1000,
    "files",
    {FAR: {**on_mounts(rsync, "e2bfs", WRITEBACK, *PEERS), "rsync": daemon_rsync}},
    [Faster(3, ("sshfs",), link=FAR), Within(1, link=FAR, who=WRITEBACK)],
    samples={FAR: {"e2bfs": 20, "sshfs": 12, "rclone": 40}},
    once={FAR: ("e2bfs", *PEERS)},
)

CASES = [
    Case(
        "cp-one",
        "`cp` of one 4 KiB file, each",
        20,
        "times",
        {FAR: on_mounts(copy_one, "e2bfs", "sshfs")},
        [Within(0.047, link=FAR)],
        once={FAR: ("sshfs",)},
    ),
    Case(
        "cp",
        "`cp -r` to the server",
        1000,
        "files",
        {
            FAR: {**on_mounts(copy, "e2bfs", WRITEBACK, *PEERS), "sdk": sdk_copy},
            LOOPBACK: on_mounts(copy, "e2bfs", WRITEBACK, "sshfs"),
        },
        [Faster(1.7, PEERS, link=FAR), AtMost(2, rival="sshfs")],
        samples={FAR: {"e2bfs": 40, "sshfs": 20, "rclone": 40}},
        once={FAR: ("e2bfs", *PEERS)},
    ),
    RSYNC,
    replace(RSYNC.tenfold(FAR, who=WRITEBACK), once={FAR: (WRITEBACK,)}),
    Case(
        "tar",
        "cold `tar -c`",
        1000,
        "files",
        {FAR: on_mounts(tar, "e2bfs", *PEERS)},
        [Faster(50, PEERS, link=FAR)],
        samples={FAR: {"sshfs": 40, "rclone": 20}},
        once={FAR: PEERS},
    ).no_worse(FAR),
    # No sample would be fair: git has fixed costs, and adds threads as a tree grows.
    Case(
        "git-status",
        "cold `git status`",
        5000,
        "files",
        {FAR: on_mounts(git_status, "e2bfs", "sshfs")},
        [Faster(20, ("sshfs",), link=FAR)],
        once={FAR: ("sshfs",)},
    ).no_worse(FAR),
    Case(
        "git-status-again",
        "`git status` 3 s later, with one file changed",
        5000,
        "files",
        {FAR: {"e2bfs": git_status_again}},
        [Within(0.4, link=FAR), Requests(4, link=FAR)],
    ),
    Case(
        "list",
        "cold `ls -l` of one directory",
        20_000,
        "files",
        {LOOPBACK: {"e2bfs": list_directory}},
    ).no_worse(LOOPBACK),
]
