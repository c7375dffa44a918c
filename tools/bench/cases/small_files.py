"""Trees of 4 KiB files, where round trips are all that counts."""

import shlex
from dataclasses import replace
from pathlib import Path

from ..case import Case
from ..inputs import digest, digest_script
from ..mounts import E2bfs, Mount, on_mounts
from ..servers import FAR, LOOPBACK
from ..system import environment, expect, require, run
from ..targets import AtMost, Faster, Memory
from ..trial import Trial

PEERS = ("sshfs", "rclone")
WRITEBACK = "e2bfs-writeback"
# The trees of the cases that copy nothing have fuller directories, as a checkout has.
CHECKOUT_DIRECTORY = 100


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


def find(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.tree(trial.amount, per_directory=10)
    mount.place(source, "tree")
    with trial.measure(mount.pid):
        found = run("find", mount.work / "tree", "-printf", r"%P %y\n")
    wanted = run("find", source, "-printf", r"%P %y\n")
    expect(sorted(found.splitlines()), sorted(wanted.splitlines()), "names")


def tar(trial: Trial, mount: Mount) -> None:
    source, archive = trial.inputs.tree(trial.amount), trial.scratch / "tree.tar"
    mount.place(source, "tree")
    with trial.measure(mount.pid):
        run("tar", "-cf", archive, "-C", mount.work, "tree")
    run("tar", "-xf", archive, "-C", trial.scratch)
    expect(digest(trial.scratch / "tree"), digest(source), "bytes")


def rsync_unchanged(trial: Trial, mount: Mount) -> None:
    source = trial.inputs.tree(trial.amount, CHECKOUT_DIRECTORY)
    mount.place(source, "tree")
    with trial.measure(mount.pid):
        changes = run(require("rsync", "rsync"), "-ai", f"{source}/", mount.work / "tree")
    expect(changes, "", "list of changes")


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


def list_directory(trial: Trial) -> None:
    trial.envd.shell(f"cd {shlex.quote(trial.directory)}; seq {trial.amount} | xargs touch")
    mount = E2bfs(trial)
    with trial.measure(mount.pid):
        lines = run("ls", "-l", mount.work).splitlines()[1:]
    names = sorted(int(line.split()[-1]) for line in lines)
    expect(names, list(range(1, trial.amount + 1)), "names")


def tenfold(case: Case, who: str) -> Case:
    """Ten times the work of a case, for one contestant on its first link."""
    link = case.links[0]
    return replace(
        case,
        name=f"{case.name}-10x",
        amount=10 * case.amount,
        links=(link,),
        contestants={who: case.contestants[who]},
        targets=(
            AtMost(12, case.name, link=link, who=who),
            *(t for t in case.targets if isinstance(t, Memory) and (t.link, t.who) == (link, who)),
        ),
        samples={},
    )


COPY = Case(
    "cp",
    "`cp -r` to the server",
    1000,
    "files",
    (FAR, LOOPBACK),
    {**on_mounts(copy, "e2bfs", WRITEBACK, *PEERS), "sdk": sdk_copy},
    (Faster(1.7, PEERS, link=FAR), Memory(link=FAR)),
    samples={
        FAR: {"e2bfs": 60, "sshfs": 20, "rclone": 60},
        LOOPBACK: {"e2bfs": 200},
    },
)
RSYNC = Case(
    "rsync",
    "`rsync -a` to the server",
    1000,
    "files",
    (FAR, LOOPBACK),
    on_mounts(rsync, "e2bfs", WRITEBACK, *PEERS),
    (
        Faster(3, ("sshfs",), link=FAR),
        Faster(50, PEERS, link=FAR, who=WRITEBACK),
        Memory(link=FAR, who=WRITEBACK),
    ),
    samples={
        FAR: {"e2bfs": 20, "sshfs": 20, "rclone": 60},
        LOOPBACK: {"e2bfs": 100},
    },
)
FIND = Case(
    "find",
    "cold `find`, with ten files to a directory",
    1000,
    "files",
    (FAR, LOOPBACK),
    on_mounts(find, "e2bfs", *PEERS),
    (Faster(20, PEERS, link=FAR), Memory(link=FAR)),
    samples={FAR: {"sshfs": 200, "rclone": 200}},
)
TAR = Case(
    "tar",
    "cold `tar -c`",
    1000,
    "files",
    (FAR, LOOPBACK),
    on_mounts(tar, "e2bfs", *PEERS),
    (Faster(50, PEERS, link=FAR), Memory(link=FAR)),
    samples={FAR: {"sshfs": 60, "rclone": 20}, LOOPBACK: {"rclone": 200}},
)
LIST = Case(
    "list",
    "cold `ls -l` of one directory",
    10_000,
    "files",
    (LOOPBACK,),
    {"e2bfs": list_directory},
    (Memory(160),),
)

CASES = [
    COPY,
    RSYNC,
    tenfold(RSYNC, WRITEBACK),
    FIND,
    tenfold(FIND, "e2bfs"),
    TAR,
    tenfold(TAR, "e2bfs"),
    Case(
        "rsync-unchanged",
        "cold `rsync -a` of a tree that is already there",
        10_000,
        "files",
        (FAR,),
        on_mounts(rsync_unchanged, "e2bfs", "sshfs"),
        (Faster(20, ("sshfs",), link=FAR), Memory(link=FAR)),
        samples={FAR: {"sshfs": 200}},
    ),
    # No sample would be fair: git has fixed costs, and adds threads as a tree grows.
    Case(
        "git-status",
        "cold `git status` of a clean checkout",
        10_000,
        "files",
        (FAR,),
        on_mounts(git_status, "e2bfs", "sshfs"),
        (Faster(20, ("sshfs",), link=FAR), Memory(link=FAR)),
    ),
    LIST,
    tenfold(LIST, "e2bfs"),
]
