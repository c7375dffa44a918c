"""Local watchers and e2bctl watch, when things go wrong or get in each other's way."""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from random import Random

import pytest

from harness import E2BCTL, program, require_program, run, wait_until
from harness.account import order, state
from harness.sides import background, conversing, inotifywait, python, shell
from harness.support import require
from harness.tampering import Said, Tamperer, guest_frame, number

LONG_CACHE = "cache_timeout=3600"
TREE = r"find . -mindepth 1 \( -type f -printf '%p %s\n' -o -printf '%p %y\n' \) | sort"


@pytest.fixture(autouse=True)
def inotify_tools():
    require_program("inotifywait")


def wait_to_hear(heard, *events, timeout=10):
    __tracebackhide__ = True
    wait_until(lambda: set(events) <= set(heard()), events[:5], timeout=timeout)


@pytest.mark.also_vm
def test_a_shell_follows_its_directory_with_nobody_watching(work, guest):
    guest.sh("mkdir -p a/deep elsewhere; touch a/deep/f")
    with conversing("bash", cwd=work / "a/deep", text=True, bufsize=1) as bash:

        def ask(command):
            bash.stdin.write(f"{command} 2>&1\n")
            return bash.stdout.readline().strip()

        guest.sh("mv a elsewhere/b")
        wait_until(lambda: ask("/bin/pwd") == str(work / "elsewhere/b/deep"), "the move", timeout=5)
        assert ask("ls") == "f"


@pytest.mark.also_vm
def test_a_file_that_is_replaced_is_heard_as_on_a_local_disk(work, guest):
    guest.sh("echo old >f; mkdir sub")
    (work / "f").read_text()
    with inotifywait(work, "f") as of_file, inotifywait(work, ".") as of_directory:
        guest.sh("echo new >f.tmp; mv f.tmp f")
        wait_to_hear(of_file, ("DELETE_SELF", "f"))
        wait_to_hear(of_directory, ("MOVED_FROM", "f.tmp"), ("MOVED_TO", "f"))
        guest.sh("d=$(mktemp -d ../unseen.XXXXXX); mkdir $d/e; echo in >$d/e/g; mv $d/e/g g")
        guest.sh("mv f ../unseen.*/e; rm -r ../unseen.*")
        wait_to_hear(of_directory, ("MOVED_TO", "g"), ("MOVED_FROM", "f"))
    assert sorted(os.listdir(work)) == ["g", "sub"] and (work / "g").read_text() == "in\n"
    assert ".elsewhere" not in os.listdir(work.parents[len(guest.dir.split("/")) - 1])


def test_a_tree_that_is_removed_is_heard_from_the_leaves_up(work, guest):
    guest.sh("mkdir -p d/e; touch d/f d/e/g")
    with inotifywait(work, "-r", "-e", "delete", ".") as heard:
        guest.sh("rm -r d")
        wait_to_hear(heard, *[("DELETE", name) for name in ("d/e/g", "d/e", "d/f", "d")])


def test_an_open_file_shows_what_was_written_while_it_is_watched(work, guest):
    guest.write("f", "0" * 5000)
    with (work / "f").open("rb", buffering=0) as file, inotifywait(work, ".") as heard:
        for digit in "123":
            file.seek(0)
            file.read()
            count = heard().count(("CLOSE_WRITE", "f"))
            guest.sh(f"printf {digit} | dd of=f conv=notrunc")
            wait_until(lambda: heard().count(("CLOSE_WRITE", "f")) > count, "the write")
            assert os.pread(file.fileno(), 2, 0) == f"{digit}0".encode()


@pytest.mark.also_writeback
def test_nothing_that_we_do_comes_back_from_the_sandbox(mnt, work, guest, tmp_path):
    """A local directory says what is to be heard."""
    script = """mkdir d; echo x >d/f; echo y >>d/f; chmod 600 d/f; ln -s f d/l; mv d e; touch e
        head -c 3M /dev/zero >big; mv big e/f; flock e/f true; echo x >a.lock; rm -r a.lock e"""
    kinds = "create,delete,move,modify,attrib,close_write"
    (tmp_path / "local").mkdir()
    results = []
    for side, other in [(tmp_path / "local", tmp_path / "local"), (work, guest)]:
        with inotifywait(side, "-e", kinds, ".") as heard:
            shell(side, f"touch f; flock f true; {script}")
            mnt.settle()
            shell(other, "mkdir last")
            wait_to_hear(heard, ("CREATE", "last"))
            results.append([event for event in heard() if event != ("MODIFY", "big")])
    assert results[1] == results[0]


def test_watchers_hear_on_a_mount_that_is_shared(mount, guest):
    require(os.geteuid() == 0, "allow_other needs root")
    guest.sh("mkdir d; touch d/f; chmod 400 d/f")
    with inotifywait(mount("allow_other").at(guest), "-r", ".") as heard:
        guest.sh("chmod 600 d/f; echo x >d/f; mv d/f g; rmdir d")
        wait_to_hear(heard, ("MODIFY", "d/f"), ("MOVED_TO", "g"), ("DELETE", "d"))


def test_a_directory_that_we_made_is_heard_at_once(work, guest):
    (work / "d").mkdir()
    with inotifywait(work / "d", ".") as heard:
        guest.sh("until [[ -d d ]]; do sleep 0.05; done; touch d/f")
        wait_to_hear(heard, ("CREATE", "f"), timeout=3)


def test_a_name_that_is_heard_of_has_its_files_inode_number(work, guest):
    """A large save makes a new inode in the sandbox, which takes over the old one's number."""
    guest.write("f", "old")
    number = (work / "f").stat().st_ino
    (work / "f").write_bytes(bytes(2 << 20))
    os.listdir(work)
    with inotifywait(work, ".") as heard:
        guest.sh("ln f link")
        wait_to_hear(heard, ("CREATE", "link"))
    assert [(work / name).stat().st_ino for name in ("f", "link")] == [number, number]


def test_node_restarts_for_each_kind_of_save(work, guest):
    require_program("node")
    require("--watch" in run("node", "--help").stdout, "node is too old")
    guest.write("a.js", "console.log('version 0')")
    with background(work, "node --watch a.js & until_stopped; kill $!") as node:
        for version, save in enumerate([">a.js", ">a.js", ">a.tmp; mv a.tmp a.js"]):
            node.wait_for(f"version {version}")
            wait_until(lambda: node.output.count("Completed") > version, "node to wait")
            guest.sh(f"echo 'console.log(\"version {version + 1}\")' {save}")
        node.wait_for("version 3")


def random_changes(seed, count):
    random = Random(seed)

    def name():
        return "/".join(random.choices("abc", k=random.choice([1, 1, 2, 2, 3])))

    forms = ["mkdir {}", "mkdir -p {}", "echo x >>{}", "rm -r {}", "mv -T {} {}", "mv -T {} {}"]
    return "; ".join(random.choice(forms).format(name(), name()) for _ in range(count))


@pytest.mark.parametrize("seed", range(2))
def test_any_changes_leave_a_watched_mount_right_and_usable(rig, seed):
    r = rig(LONG_CACHE, rtt=0.01)
    r.guest.sh("mkdir twin real")
    real = r.work / "real"
    with inotifywait(real, "-r", "."), watch_of(r.mnt, f"{r.guest.dir}/real") as watch:
        for round in range(6):
            changes = random_changes(seed * 100 + round, 25)
            with background(real, f"until stopping; do ({TREE}) >/dev/null 2>&1 || :; done"):
                r.guest.run(f"(cd twin; {changes}); cd real; {changes}", check=False)
            wanted = shell(r.guest, f"cd twin; {TREE}").stdout
            assert shell(r.guest, f"cd real; {TREE}").stdout == wanted
            wait_until(lambda: shell(real, TREE, check=False).stdout == wanted, wanted, timeout=10)
        directories = shell(r.guest, "cd real; find . -type d").stdout.decode().split()
        shell(real, "; ".join(f"mkdir {directory}/last" for directory in directories))
        r.mnt.settle()
        watch.expect(*[("create", os.path.normpath(f"{d}/last")) for d in directories])


def test_what_is_mounted_inside_the_mount_is_never_touched(work, guest):
    require(os.geteuid() == 0, "only root can mount")
    guest.sh("mkdir covered; touch covered/f")
    shell(work, "ls -lR; mount -t tmpfs none covered; touch -d @5 covered/f covered")
    try:
        with inotifywait(work, ".") as heard:
            guest.sh("echo x >covered/f; rm covered/f; mkdir covered/d; touch covered last")
            wait_to_hear(heard, ("CREATE", "last"))
        assert os.listdir(work / "covered") == ["f"]
        assert (work / "covered").stat().st_mtime == (work / "covered/f").stat().st_mtime == 5
    finally:
        run("umount", work / "covered")


def test_a_watcher_hears_the_net_result_of_a_storm(rig):
    r = rig(LONG_CACHE)
    r.guest.sh("touch edited removed")
    os.listdir(r.work)
    storm = "for n in range(5000): open(str(n), 'w').close()"
    with inotifywait(r.work, "-e", "create,delete,modify,attrib", ".") as heard:
        r.wire.down()
        r.guest.sh(f"{python(storm)}; echo x >edited; rm removed")
        r.wire.heal()
        created = [("CREATE", str(n)) for n in range(5000)]
        others = [("MODIFY", "edited"), ("DELETE", "removed"), ("ATTRIB", ".")]
        wait_to_hear(heard, *others, *created, timeout=40)


def test_watchers_learn_what_happened_while_the_guest_was_dead(rig, private_server):
    r = rig(LONG_CACHE, server=private_server())
    r.guest.sh("touch removed")
    os.listdir(r.work)
    with inotifywait(r.work, ".") as heard, watch_of(r.mnt, r.guest.dir) as watch:
        r.wire.down()
        program.send_signal(r.guest, "KILL")
        r.guest.sh("touch added; rm removed")
        r.wire.heal()
        wait_to_hear(heard, ("CREATE", "added"), ("DELETE", "removed"), ("ATTRIB", "."))
        watch.expect(("overflow", "."))
        r.guest.sh("touch later")
        wait_to_hear(heard, ("CREATE", "later"))
        watch.expect(("create", "later"))


def test_a_watcher_keeps_the_mount_listening_until_it_leaves(rig):
    r = rig()

    def is_silent():
        with r.wire.measure() as moved:
            r.guest.sh("touch f; sleep 1.2")
        return moved.bytes_up + moved.bytes_down == 0

    with inotifywait(r.work, "-e", "create", ".") as heard:
        time.sleep(9)
        r.guest.sh("touch late")
        wait_to_hear(heard, ("CREATE", "late"))
    wait_until(is_silent, "the mount to fall silent", timeout=30)


def test_watching_does_not_wake_a_sandbox_and_goes_on_afterwards(hosted, guest):
    box, mnt = hosted("wake", auto_resume=True)
    work = mnt.at(guest)
    with inotifywait(work, ".") as heard, watch_of(mnt, guest.dir) as watch:
        order(mnt, "pause")
        time.sleep(2.5)
        assert state(mnt) == "paused"
        order(mnt, "resume")
        guest.sh("touch after")
        wait_to_hear(heard, ("CREATE", "after"))
        watch.expect(("create", "after"))


def test_both_kinds_of_watching_work_in_a_fleet(cloud, mount, guest):
    box = cloud.add()
    mnt = mount(source="account", env=cloud.env)
    work = mnt.path / f"sandboxes/{box.id}/files{guest.dir}"
    with inotifywait(work, ".") as heard, conversing(E2BCTL, "watch", work, text=True) as watch:

        def has_printed():
            guest.sh("mkdir d; rmdir d")
            return select.select([watch.stdout], [], [], 0.2)[0]

        try:
            wait_until(has_printed, "a line")
            assert watch.stdout.readline().endswith(f"  {work}/d/\n")
            wait_to_hear(heard, ("CREATE", "d"), ("DELETE", "d"))
        finally:
            watch.terminate()


def test_news_that_makes_no_sense_harms_nothing(server, mount, guest):
    random = Random(1)

    def garble(kind, request, content):
        if kind == Said.NEWS and len(content) > 16:
            at = random.randrange(12, len(content))
            content = content[:at] + number(random.randrange(128)) + content[at:][1:]
        return [guest_frame(kind, request, content)]

    with Tamperer(server) as proxy:
        work = mount(url=proxy.url).at(guest)
        with inotifywait(work, "-r", "."):
            proxy.guest_rule = garble
            guest.sh("for n in {1..40}; do mkdir $n; mv $n d$n; echo >f$n; sleep 0.03; done")
            proxy.guest_rule = None
        wait_until(lambda: sorted(os.listdir(work)) == guest.listdir(), "the cache to recover")
    assert len(guest.listdir()) == 80


@pytest.mark.spare_machine
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_e2bfs_can_be_ended_while_it_tells_watchers(mnt, work, guest, how):
    churn = "until stopping; do mkdir {1..50}; rmdir {1..50}; done"
    with inotifywait(work, ".") as heard, background(guest, churn):
        wait_until(lambda: len(heard()) > 100, "events")
        mnt.process.send_signal(how)
        mnt.process.wait(15)
    mnt.unmount(expect=(0, -9))


class Watch:
    """The file `watch`, as a script would use it. Paths are from the watched one."""

    def __init__(self, file, path):
        self.file, self.path = file, path
        self.events, self._rest, self.ended = [], b"", False

    def read(self):
        while not self.ended and select.select([self.file], [], [], 0)[0]:
            more = self.file.read(1 << 16)
            self.ended = not more
            *lines, self._rest = (self._rest + more).split(b"\n")
            for event in map(json.loads, lines):
                self.events.append((event["event"], os.path.relpath(event["path"], self.path)))
        return self.events

    def expect(self, *events):
        __tracebackhide__ = True
        wait_to_hear(self.read, *events, timeout=20)


@contextmanager
def watch_of(mnt, path):
    with open(mnt.path / "watch", "r+b", buffering=0) as file:
        file.write(f"{path}\n".encode())
        yield Watch(file, path)


@pytest.mark.also_writeback
def test_watch_reports_our_own_changes_and_no_staging_file(mnt, work, guest):
    with watch_of(mnt, guest.dir) as watch:
        (work / "big").write_bytes(bytes(5 << 20))
        (work / "last").mkdir()
        watch.expect(("create", "big"), ("write", "big"), ("create", "last"))
    assert {path for _, path in watch.events} == {"big", "last"}


def test_watch_of_one_file_follows_its_name(mnt, guest):
    guest.sh("touch f")
    with watch_of(mnt, guest.path("f")) as watch:
        guest.sh("touch other; echo x >new; mv new f; rm f")
        watch.expect(("remove", "."))
    assert watch.events == [("create", "."), ("write", "."), ("remove", ".")]


def test_watch_never_says_that_a_directory_was_written(mnt, guest):
    guest.sh("mkdir d")
    with watch_of(mnt, guest.dir) as watch:
        guest.sh("touch -m d; mkdir last")
        watch.expect(("create", "last"))
    assert watch.events == [("attrib", "d"), ("create", "last")]


def test_watch_ends_with_its_directory(mnt, guest):
    guest.sh("mkdir -p d/e")
    with watch_of(mnt, guest.path("d")) as watch:
        guest.sh("rm -r d")
        wait_until(lambda: watch.read() and watch.ended, "the end")
    assert watch.events == [("remove", "e"), ("remove", ".")]


def test_watch_reports_each_file_of_a_new_tree_once(mnt, guest):
    with watch_of(mnt, guest.dir) as watch:
        guest.sh("for d in {1..30}; do mkdir -p $d/e; touch $d/e/{1..20}; done; mkdir last")
        watch.expect(("create", "last"))
    created = sorted(f"./{path}" for event, path in watch.events if event == "create")
    assert created == sorted(guest.sh("find . -mindepth 1").split())


EXCHANGE = """
import ctypes
assert ctypes.CDLL(None).renameat2(-100, b"a", -100, b"b", 2) == 0
"""


def test_directories_that_are_exchanged_are_still_watched(mnt, work, guest):
    guest.sh("mkdir a b; touch a/was-a b/was-b")
    with watch_of(mnt, guest.dir) as watch, inotifywait(work, ".") as heard:
        shell(work, "ls a b")
        guest.sh(python(EXCHANGE))
        watch.expect(("rename", "a"), ("rename", "b"), ("overflow", "."))
        wait_to_hear(heard, ("MOVED_TO", "a"), ("MOVED_TO", "b"))
        guest.sh("touch a/one b/two")
        watch.expect(("create", "a/one"), ("create", "b/two"))
    expected = b"a/one\na/was-b\nb/two\nb/was-a\n"
    wait_until(lambda: shell(work, "ls -d */*").stdout == expected, "the exchange", timeout=5)


def test_a_reader_that_falls_behind_is_told_so(mnt, guest):
    deep = "/".join(["d" * 250] * 10)
    guest.sh(f"mkdir -p {deep}")
    with watch_of(mnt, guest.dir) as watch, watch_of(mnt, guest.dir) as prompt:
        guest.sh(f"(cd {deep}; mkdir {{1..2000}}); mkdir last")
        prompt.expect(("create", "last"))
        time.sleep(0.5)
        watch.expect(("overflow", "."))
        guest.sh("mkdir later")
        watch.expect(("create", "later"))


@pytest.mark.parametrize(
    "path, words",
    [(".", "not among"), ("commands", "not among"), ("files/proc", "reports no changes")],
)
def test_watch_says_what_it_cannot_watch(mnt, path, words):
    failed = mnt.ctl("watch", mnt.path / path, check=False)
    assert failed.returncode == 1 and words in failed.stderr


def test_the_file_takes_one_absolute_path(mnt):
    for script in ("echo home >&3", "cat <&3", "echo /missing >&3", "echo /etc >&3; echo / >&3"):
        done = subprocess.run(["bash", "-ec", f"exec 3<>watch; {script}"], cwd=mnt.path)
        assert done.returncode == 1
