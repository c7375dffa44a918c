"""What e2bfs and the system settle between them: signals, other users, mount(8) and the end."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import E2BFS, is_mounted, require, require_program, run, wait_until
from harness.mounts import detach, require_fuse
from harness.rig import MIB, failing_with, noise

pytestmark = pytest.mark.spare_machine

# Python repeats a read that fails with EINTR, so this one goes to libc.
READ_ONCE = """
import ctypes, os, signal, sys
signal.signal(int(sys.argv[2]), lambda *_: None)
libc = ctypes.CDLL(None, use_errno=True)
fd, buffer = os.open(sys.argv[1], os.O_RDONLY), ctypes.create_string_buffer(99)
print("reading", flush=True)
print(buffer.value.decode() if libc.read(fd, buffer, 99) >= 0 else -ctypes.get_errno())
"""

WRITE_AND_EXIT = """
import os, sys
os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT), open(sys.argv[2], "rb").read())
"""


def wait_until_blocked(process):
    state = Path(f"/proc/{process.pid}/status")
    wait_until(lambda: "\nState:\tR" not in state.read_text(), "the call to block")


@pytest.fixture
def job(mnt, guest):
    path = mnt.path / "commands" / guest.name
    path.mkdir()
    return path


@pytest.fixture
def parked_reader(job):
    """Starts a program that handles a signal, and is blocked on the job's `wait`."""
    readers = []

    def start(handled):
        command = [sys.executable, "-c", READ_ONCE, job / "wait", str(int(handled))]
        readers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        readers[-1].stdout.readline()
        wait_until_blocked(readers[-1])
        return readers[-1]

    yield start
    for reader in readers:
        reader.kill()
        reader.wait()
        reader.stdout.close()


def test_a_parked_read_ends_on_a_handled_request_to_stop(parked_reader):
    reader = parked_reader(signal.SIGINT)
    reader.send_signal(signal.SIGINT)
    assert reader.communicate()[0].strip() == str(-errno.EINTR)


def test_a_parked_read_outlasts_a_timer_but_not_a_later_fatal_signal(job, parked_reader):
    patient, doomed = parked_reader(signal.SIGALRM), parked_reader(signal.SIGALRM)
    patient.send_signal(signal.SIGALRM)
    doomed.send_signal(signal.SIGALRM)
    with pytest.raises(subprocess.TimeoutExpired):
        doomed.wait(0.4)

    doomed.send_signal(signal.SIGUSR1)
    assert doomed.wait() == -signal.SIGUSR1
    (job / "cmd").write_text("exit 7")
    assert patient.communicate()[0].strip() == "7"


def test_sigterm_ends_a_parked_read(mnt, parked_reader):
    reader = parked_reader(signal.SIGALRM)
    mnt.process.terminate()
    assert mnt.process.wait() == 0
    assert int(reader.communicate()[0]) < 0


def test_sigterm_ends_a_call_that_waits_for_the_link(rig):
    silent = rig("outage=forever")
    silent.wire.set(silent=True)
    lister = silent.spawn("ls", silent.work)
    with pytest.raises(subprocess.TimeoutExpired):
        lister.wait(0.5)
    silent.mnt.process.terminate()
    assert lister.wait() != 0
    silent.wire.heal()
    assert silent.mnt.process.wait() == 0


def test_sigterm_in_the_middle_of_an_overwrite_keeps_the_old_content(mnt, work, guest):
    guest.write("f", "old")
    fd = os.open(work / "f", os.O_WRONLY | os.O_TRUNC)
    os.write(fd, noise(3 * MIB))
    mnt.process.terminate()
    assert mnt.process.wait() == 0
    with failing_with(errno.ENOTCONN):
        os.close(fd)
    assert guest.read("f") == b"old"


def test_the_exit_of_a_writer_waits_while_bytes_move(rig):
    slow = rig(rate=300e3, writeback=False)
    content = noise(600_000)
    run(sys.executable, "-c", WRITE_AND_EXIT, slow.work / "f", slow.source(content))
    assert slow.mnt.status()["pending_changes"] == 0
    slow.assert_holds("f", content)


@pytest.fixture
def public_directory():
    """Unlike tmp_path, one that other users can reach."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o755)
        yield Path(path)
        detach(Path(path, "mnt"))


def test_allow_other_opens_files_and_nothing_else(public_directory, mount, guest):
    require(os.geteuid() == 0, "only root can act as another user")
    guest.sh("echo shared >f; chmod 755 . ~; chmod 644 f")
    mounted = mount("allow_other", path=public_directory / "mnt")

    def as_another(*command):
        # It may override permissions, as root could on a user's mount.
        keep = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        return run("setpriv", "--reuid=65534", *keep, *command, cwd=mounted.path, check=False)

    assert as_another("cat", f"home/{guest.name}/f").stdout == "shared\n"
    for script in ("cat status.json", "ls commands", "mkdir commands/x", "echo x >cancel"):
        assert "Permission denied" in as_another("env", "LC_ALL=C", "sh", "-c", script).stderr
    mounted.unmount()


def test_mount_helper_with_the_options_of_fstab(public_directory, environment, tmp_path):
    require_fuse()
    point, log = public_directory / "mnt", tmp_path / "log"
    point.mkdir()
    options = f"rw,noauto,nofail,_netdev,x-systemd.automount,noatime,log={log}"
    env = {**environment, "PATH": f"{E2BFS.parent}:{environment['PATH']}"}
    run(require_program("mount.fuse3"), "local", point, "-o", options, "-t", "fuse.e2bfs", env=env)

    flags = os.statvfs(point).f_flag
    assert flags & os.ST_NOSUID and flags & os.ST_NODEV and flags & os.ST_NOATIME
    with pytest.raises(OSError):
        (point / "state").write_text("kill\n")
    assert "account" in log.read_text()
    run("fusermount3", "-u", point)
    assert not is_mounted(point)
