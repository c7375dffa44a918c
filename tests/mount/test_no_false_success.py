"""Each failure reaches whoever caused it, and nothing that rests on it goes ahead."""

import errno
import os
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from harness import E2BCTL, require_program, run, wait_until
from harness.rig import KIB, MIB, failing_with
from harness.sides import conversing, python, shell
from harness.trees import fails_with, opened, random_bytes

ORIGINALS = 10
ORIGINAL_SIZE = 80_000
# The archive is too large for the room that is left, and too small for its close to wait.
ARCHIVE = "tar cf src.tar src"
ROOM = 300 * KIB

DESTRUCTION = {
    "rm": "rm -rf src",
    "rename": "mv src/0 src/1",
    "save by rename": "echo new >src/tmp; mv src/tmp src/2",
    "overwrite": "echo new >src/3",
    "empty": ": >src/4",
    "truncate": "truncate -s 5 src/5",
    "patch": "echo new | dd of=src/6 conv=notrunc",
    "punch": "fallocate --punch-hole -l 8192 src/7",
}


@pytest.fixture
def cramped(small_disk, link, mount):
    """cramped(writeback, rtt=) mounts a sandbox that has src/ and little room."""

    def start(writeback, rtt=0):
        server = small_disk(8 * MIB)
        guest = server.guest()
        for number in range(ORIGINALS):
            guest.write(f"src/{number}", random_bytes(ORIGINAL_SIZE, number))
        guest.sh("mkdir backups")
        wire = link(server)
        mnt = mount(server=server, url=wire.url, writeback=writeback)
        shell(mnt.at(guest), "ls -l . backups; cat src/*")
        guest.sh(f"cat /dev/zero >filler || truncate -s -{ROOM} filler")
        wire.set(rtt=rtt)
        return SimpleNamespace(guest=guest, mnt=mnt, work=mnt.at(guest))

    return start


def wait_for_failure(mnt, name):
    __tracebackhide__ = True
    wait_until(lambda: name in str(mnt.status()["errors"]), f"{name} to fail")


@contextmanager
def deferring(sandbox, script):
    """Runs a script with writeback. Its exit status and complaint include the last barrier's."""
    command = [E2BCTL, "-m", sandbox.mnt.path, "batch", "bash", "-c", script]
    if sandbox.mnt.writeback:
        command = ["bash", "-c", f'{script}\ncode=$?; sync "$0" && exit $code', sandbox.mnt.path]
    with conversing(*command, cwd=sandbox.work, env=sandbox.mnt.env, text=True) as process:
        yield process


def damaged(guest):
    kept = guest.sh("ls src 2>/dev/null || true").split()
    return [
        n
        for n in range(ORIGINALS)
        if str(n) not in kept or guest.read(f"src/{n}") != random_bytes(ORIGINAL_SIZE, n)
    ]


@pytest.mark.parametrize(
    "other, blameless",
    [
        ("$e2bctl run true", True),
        ("$e2bctl batch true", True),
        ("$e2bctl batch sh -c 'echo fine >fine; sync fine'", True),
        ("echo fine >fine; sync fine; rm fine", True),
        ("sync $mnt", False),
        ("cat $mnt/sync", False),
    ],
)
def test_a_batch_hears_of_its_failure_whoever_asks_first(cramped, other, blameless):
    sandbox = cramped(writeback=False)
    mnt = sandbox.mnt
    with deferring(sandbox, f"{ARCHIVE} && read -r") as batch:
        wait_for_failure(mnt, "src.tar")
        sandbox.guest.sh("rm filler")
        script = f"mnt={mnt.path}; e2bctl='{E2BCTL} -m {mnt.path}'; {other}"
        asked = run("bash", "-ec", script, cwd=sandbox.work, env=mnt.env, check=False)
        complaint = batch.communicate("\n")[1]
    assert batch.returncode != 0 and "src.tar" in complaint
    assert asked.returncode == 0 or not blameless, asked.stderr


def test_two_batches_each_hear_of_their_own_failure(cramped):
    sandbox = cramped(writeback=False)
    with ExitStack() as stack:
        batches = {}
        for name in ("first.tar", "second.tar"):
            batches[name] = stack.enter_context(deferring(sandbox, f"tar cf {name} src && read -r"))
            wait_for_failure(sandbox.mnt, name)
        for name, batch in batches.items():
            complaint = batch.communicate("\n")[1]
            assert batch.returncode != 0
            assert [other for other in batches if other in complaint] == [name]


@pytest.mark.parametrize("flags", [os.O_CREAT, os.O_APPEND], ids=["new", "append"])
def test_fsync_hears_of_its_files_failure_whoever_asks_first(cramped, flags):
    sandbox = cramped(writeback=True)
    if flags == os.O_APPEND:
        sandbox.guest.write("victim", "")
        wait_until((sandbox.work / "victim").exists)
    with failing_with(errno.ENOSPC), opened(sandbox.work / "victim", os.O_WRONLY | flags) as file:
        os.write(file, random_bytes(2 * ROOM))
        os.close(os.dup(file))
        wait_for_failure(sandbox.mnt, "victim")
        run("sync", sandbox.mnt.path, check=False)
        os.fsync(file)
        pytest.fail("fsync succeeded")
    run("sync", sandbox.mnt.path, check=False)


@pytest.mark.parametrize("cause", ["no room", "no permission"])
@pytest.mark.parametrize("how", DESTRUCTION)
def test_nothing_is_destroyed_behind_a_write_that_will_fail(cramped, how, cause):
    sandbox = cramped(writeback=False, rtt=0.1)
    backup = ARCHIVE
    if cause == "no permission":
        sandbox.guest.sh("rm filler; chmod 555 backups")
        backup = "echo copy >backups/src.tar"
    with deferring(sandbox, f"{backup} && {{ {DESTRUCTION[how]}; }}") as batch:
        complaint = batch.communicate()[1]
    assert damaged(sandbox.guest) == []
    assert batch.returncode != 0 and "src.tar" in complaint


@pytest.mark.parametrize("writeback", [False, True], ids=["batch", "writeback"])
def test_nothing_is_destroyed_after_a_failure_until_a_barrier_reports_it(cramped, writeback):
    sandbox = cramped(writeback)
    everything = "; ".join(reversed(DESTRUCTION.values()))
    with deferring(sandbox, f"{ARCHIVE} && read -r && {{ {everything}; true; }}") as writer:
        wait_for_failure(sandbox.mnt, "src.tar")
        writer.communicate("\n")
    assert writer.returncode != 0
    assert damaged(sandbox.guest) == []

    assert len(os.listdir(sandbox.work / "src")) >= ORIGINALS
    with deferring(sandbox, "rm -r src") as remover:
        complaint = remover.communicate()[1]
    assert remover.returncode == 0, complaint
    assert not sandbox.guest.exists("src")


def test_no_extended_attribute_is_removed_after_a_failure(cramped):
    require_program("setfattr")
    sandbox = cramped(writeback=False)
    sandbox.guest.sh("setfattr -n user.tag -v kept src/0")
    wait_until(lambda: os.listxattr(sandbox.work / "src/0"), "the attribute")
    with deferring(sandbox, f"{ARCHIVE} && read -r && setfattr -x user.tag src/0") as writer:
        wait_for_failure(sandbox.mnt, "src.tar")
        writer.communicate("\n")
    assert sandbox.guest.sh("getfattr --only-values -n user.tag src/0") == "kept"


OPENINGS = {
    "new": (os.O_CREAT, b""),
    "emptied": (os.O_TRUNC, b""),
    "appended": (os.O_APPEND, b"old "),
    "patched": (0, b""),
}


@pytest.mark.also_writeback
@pytest.mark.parametrize("access", ["O_WRONLY", "O_RDWR"])
@pytest.mark.parametrize("how", ["O_SYNC", "O_DSYNC", "RWF_DSYNC", "-o sync"])
def test_a_synchronous_write_has_arrived_when_it_returns(rig, how, access):
    r = rig(*["sync"] * (how == "-o sync"), rtt=0.04)
    r.guest.sh("for name in emptied appended patched; do printf 'old ' >$name; done")
    flags = getattr(os, access) | (getattr(os, how) if how.startswith("O_") else 0)
    for name, (opening, content) in OPENINGS.items():
        with opened(r.work / name, flags | opening) as file:
            for piece in (b"first ", b"second"):
                os.pwritev(file, [piece], len(content), os.RWF_DSYNC * (how == "RWF_DSYNC"))
                content += piece
                assert r.guest.run(f"cat {name}", check=False).stdout == content, name


@pytest.mark.parametrize("writeback", [False, True], ids=["default", "writeback"])
def test_a_synchronous_write_fails_by_itself(cramped, writeback):
    sandbox = cramped(writeback)
    script = f"head -c {2 * ROOM} /dev/urandom | dd of=f bs=1M iflag=fullblock oflag=dsync"
    assert b"error writing 'f': No space left" in shell(sandbox.work, script, check=False).stderr
    run("sync", sandbox.mnt.path, check=False)


@pytest.mark.also_writeback
@pytest.mark.parametrize("kind", ["small file", "large file", "mkdir", "symlink", "link", "rename"])
def test_a_long_path_works_or_is_refused_at_once(work, guest, settle, kind):
    steps = ["d" * 200] * 19 + ["e" * (4000 - len(guest.dir) - 19 * 201 - 1)]
    descend = "".join(f"cd {step}; " for step in steps)
    guest.sh(f"mkdir -p {'/'.join(steps)}; {descend} touch old{{1..9}}")

    def make(name, old, here):
        if kind == "mkdir":
            os.mkdir(name, dir_fd=here)
        elif kind == "symlink":
            os.symlink("target", name, dir_fd=here)
        elif kind in ("link", "rename"):
            getattr(os, kind)(old, name, src_dir_fd=here, dst_dir_fd=here)
        else:
            return os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=here)

    made = []
    with opened(work, os.O_RDONLY) as top, ExitStack() as stack:
        here = os.open("/".join(steps), os.O_RDONLY, dir_fd=top)
        stack.callback(os.close, here)
        for number, length in enumerate([4010, 4080, 4094, 4095, 4096, 4097, 4250], 1):
            name = "n" * (length - 4001)
            try:
                file = make(name, f"old{number}", here)
            except OSError as error:
                assert error.errno == errno.ENAMETOOLONG and length >= 4096
                continue
            if file is not None:
                os.write(file, random_bytes(2 * MIB if kind == "large file" else 10))
                os.close(file)
            made.append(name)
    settle()
    assert [name for name in guest.sh(f"{descend} ls -A").split() if name[0] != "o"] == made


@pytest.mark.also_writeback
@pytest.mark.parametrize(
    "place", ["/usr/new", "/proc/new", "locked/new", "readonly", "n" * 256], ids=lambda p: p[:10]
)
def test_what_cannot_be_written_is_refused_at_open(mnt, guest, place):
    guest.sh("mkdir -m 555 locked; touch readonly; chmod 444 readonly")
    with fails_with(errno.EACCES, errno.EROFS, errno.ENOENT, errno.ENAMETOOLONG):
        os.close(os.open(mnt.at(guest.path(place)), os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
    mnt.settle()


CROWD = """
import os
for number in range(500_010):
    os.link(f"../{number // 50_000}", f"{number:x}")
"""


@pytest.mark.timeout(240)
def test_a_directory_past_the_limit_is_refused_once(private_server, link, mount):
    server = private_server()
    guest = server.guest()
    guest.sh(f"cd /dev/shm; touch {{0..10}}; mkdir crowd; cd crowd; {python(CROWD)}")
    wire = link(server)
    crowd = mount(server=server, url=wire.url).at("/dev/shm/crowd")

    with wire.measure() as once, pytest.raises(OSError) as failure:
        os.listdir(crowd)
    # ls reads on after the first two, and the C library takes the third for the end.
    assert failure.value.errno not in (errno.EOVERFLOW, errno.EINTR, errno.ENOENT)
    with wire.measure() as by_ls:
        listed = run("ls", crowd, check=False)
    assert listed.returncode != 0 and len(listed.stderr.splitlines()) == 1
    assert by_ls.bytes_down < 1.5 * once.bytes_down + 64 * KIB
    assert (crowd / "ff").stat().st_size == 0
