"""e2bfs-guest may be killed, stopped or robbed at any moment, and leaves when it is not needed."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import program, sh, wait_until
from harness.rig import MIB, assert_same, failing_with, noise
from harness.sides import background, python

IDLE_LIFE = 18
HOLD_EVERY_SLOT = """exec python3 -c '
import os, time
reader, writer = os.pipe()
end = time.monotonic() + 120
while not os.path.exists("go") and time.monotonic() < end:
    try:
        if not os.fork():
            os.close(writer); os.read(reader, 1); os._exit(0)
    except BlockingIOError:
        open("full", "w").close()
        time.sleep(0.1)'"""

# From within, so that it strikes in the middle of a change as well as between requests.
KILLER = """
import glob, os, random, time
moments = random.Random(12)
while not os.path.exists(os.environ["STOP"]):
    time.sleep(moments.uniform(0.05, 0.35))
    for path in glob.glob("/proc/[0-9]*/comm"):
        try:
            if open(path).read() == "e2bfs-guest\\n":
                os.kill(int(path.split("/")[2]), 9)
                print("killed")
        except OSError:
            pass
"""


@pytest.fixture
def own(private_server, rig):
    """own(*options, **link settings) is a Rig on a sandbox of its own."""
    return lambda *options, **settings: rig(*options, server=private_server(), **settings)


def connect(mnt, port):
    file = open(mnt.path / f"ports/{port}", "r+b", buffering=0)
    file.write(b"e")
    return file


def assert_echoes(file):
    file.write(b"ping")
    assert file.read(10) == b"ping"


def test_an_idle_mount_sends_nothing_and_the_guest_leaves(own):
    near = own()
    program.assert_serves(near.mnt)
    program.await_exit(near.guest, timeout=45)
    with near.wire.measure() as moved:
        time.sleep(2)
    assert (moved.bytes_up, moved.bytes_down) == (0, 0)

    retries = near.mnt.counter("retries")
    program.assert_serves(near.mnt)
    assert near.mnt.counter("retries") == retries


def test_the_guest_leaves_with_its_mount_alone(private_server, mount):
    sandbox = private_server()
    guest = sandbox.guest()
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: mount(server=sandbox), range(2))
    program.assert_serves(one)
    program.assert_serves(other)
    one.unmount()
    program.assert_serves(other)
    other.unmount()
    program.await_exit(guest, timeout=10)
    assert len(program.programs(guest)) == 1
    assert guest.sh(f"shopt -s nullglob; echo {program.SPOOLS}/v1/mounts/*") == "\n"


@pytest.mark.also_dormice
@pytest.mark.also_old_envd
def test_a_killed_guest_resets_its_connections_and_comes_back(own, ports):
    near = own()
    port = ports.serve(near.guest)
    with connect(near.mnt, port) as file:
        assert_echoes(file)
        program.send_signal(near.guest, "KILL")
        with failing_with(errno.ECONNRESET):
            file.read(10)
        with connect(near.mnt, port) as new:
            assert_echoes(new)
    program.send_signal(near.guest, "KILL")
    program.assert_serves(near.mnt)


@pytest.mark.also_writeback
@pytest.mark.timeout(120)
def test_killing_the_guest_loses_and_doubles_no_change(own):
    near = own()
    work, guest = near.work, near.guest
    guest.sh("mkdir names; : >names/0; : >log; : >held")

    def append(turn):
        with open(work / "log", "ab", buffering=0) as log:
            log.write(b"%d\n" % turn)
        held.write(b"%d\n" % turn)
        os.fsync(held.fileno())

    def rename(turn):
        (work / f"names/{turn}").rename(work / f"names/{turn + 1}")
        (work / "names/made").mkdir()
        (work / "names/made").rmdir()

    def upload(turn):
        (work / "large").write_bytes(noise(3 * MIB, turn))
        (work / "small.new").write_text(str(turn))
        (work / "small.new").rename(work / "small")
        near.mnt.settle()
        assert_same(guest.read("large"), noise(3 * MIB, turn))

    def command(turn):
        near.mnt.ctl("run", f"echo {turn} >>{guest.path('commands')}")

    def repeat(step):
        turns = 0
        while turns < 3 or killer.output.count("killed") < 30:
            step(turns)
            turns += 1
        return turns

    with open(work / "held", "ab", buffering=0) as held:
        with background(guest, python(KILLER)) as killer, ThreadPoolExecutor() as pool:
            appends, renames, uploads, runs = pool.map(repeat, (append, rename, upload, command))
    near.mnt.settle()
    for name, turns in (("log", appends), ("held", appends), ("commands", runs)):
        assert guest.read(name).split() == [b"%d" % turn for turn in range(turns)], name
    assert guest.listdir("names") == [str(renames)]
    assert guest.read("small") == b"%d" % (uploads - 1)
    near.assert_left_with("commands", "held", "large", "log", "names", "small")
    assert near.mnt.status()["errors"] == []


@pytest.mark.also_writeback
def test_rm_works_when_the_inodes_run_out_under_a_mount(small_disk, mount):
    sandbox = small_disk(4 * MIB, inodes=80)
    guest = sandbox.guest()
    guest.sh("mkdir tree; touch tree/{1..9}")
    mnt = mount(server=sandbox)
    for kills in (False, True):
        assert b"No space left" in guest.run("touch {1..99}", check=False).stderr
        if kills:
            program.send_signal(guest, "KILL")
        sh('sleep 1; rm -r "$1"/*; sync "$1"', mnt.at(guest))
        assert guest.listdir() == []


def test_a_guest_that_was_stopped_for_a_while_goes_on(own, ports):
    near = own()
    with connect(near.mnt, ports.serve(near.guest)) as file:
        program.send_signal(near.guest, "STOP")
        file.write(b"meanwhile")
        time.sleep(2)
        program.send_signal(near.guest, "CONT")
        assert file.read(20) == b"meanwhile"
        assert_echoes(file)


def test_a_guest_that_stays_stopped_is_replaced(own):
    near = own()
    program.assert_serves(near.mnt)
    program.send_signal(near.guest, "STOP")
    program.assert_serves(near.mnt)


@pytest.mark.also_dormice
def test_a_wiped_spool_loses_nothing(own, ports):
    near, data = own(writeback=False), noise(12 * MIB)
    with connect(near.mnt, ports.serve(near.guest)) as file:
        for name in ("one", "two", "three"):
            (near.work / name).write_bytes(data)
            assert_same(near.guest.read(name), data)
            near.guest.run(f"rm -rf {program.SPOOLS}", check=False)
            assert_echoes(file)
    program.send_signal(near.guest, "KILL")
    program.assert_serves(near.mnt)


@pytest.mark.timeout(90)
def test_the_guest_stays_while_every_process_slot_is_held(few_processes, mount, ports):
    sandbox = few_processes(60)
    guest = sandbox.guest()
    mnt, port = mount(server=sandbox), ports.serve(guest)
    with ThreadPoolExecutor() as pool:
        hog = pool.submit(guest.run, HOLD_EVERY_SLOT)
        try:
            wait_until(lambda: (sandbox.home / guest.name / "full").exists(), "the last slot")
            time.sleep(IDLE_LIFE + 2)
            open(mnt.path / f"ports/{port}").close()
            assert "full" in sh('ls "$1"', mnt.at(guest)).split()
            (mnt.at(guest) / "saved").write_text("saved")
            mnt.settle()
            assert guest.read("saved") == b"saved"
        finally:
            guest.write("go", "")
        hog.result()


def test_the_guest_stays_small(own, ports):
    near = own(rtt=0.02)
    port = ports.reach(near.mnt, near.guest)
    stalled = [ports.connect(port, b"w") for _ in range(20)]
    stalled += [ports.connect(port, b"f") for _ in range(20)]
    with ThreadPoolExecutor() as pool:
        for peer in stalled[:20]:
            peer.setblocking(False)
            peer.send(bytes(16 * MIB))
        peer, data = ports.connect(port, b"e"), noise(24 * MIB)
        pool.submit(peer.sendall, data)
        with peer.makefile("rb") as file:
            assert_same(file.read(len(data)), data)
    files = " ".join(f"/proc/{pid}/status" for pid in program.pids(near.guest))
    peaks = near.guest.sh(f"grep -h VmHWM {files}").split()[1::3]
    assert max(map(int, peaks)) < 16 * 1024
