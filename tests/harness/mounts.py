"""A running e2bfs, and the means to be rid of it whatever state it is in."""

import ctypes
import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from .support import (
    E2BCTL,
    E2BFS,
    assert_no_sanitizer_report,
    read_log,
    require,
    require_program,
    run,
    wait_until,
)

CLONE_NEWNS = 0x20000

# A process in a FUSE call that e2bfs has taken ignores even SIGKILL, so only the end of the
# connection frees it. The watchdog is a process, not a thread, because a fault on a mapped file
# holds Python's lock. It also acts when its input closes, that is, when pytest has died.
WATCHDOG = """
read -r -t "$1"
kill -KILL "$2"
umount --force --no-canonicalize "$3"
fusermount3 -uzq "$3"
"""


def is_mounted(path):
    """Asks the kernel's table, since a look at the path itself could hang."""
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split()[1])
        if point == os.fsencode(path):
            return True
    return False


def require_fuse():
    require(os.access("/dev/fuse", os.R_OK | os.W_OK), "/dev/fuse cannot be opened")
    require_program("fusermount3")


def isolate_mounts():
    """Gives this process a mount namespace of its own, if it may have one.

    A namespace starts with a copy of every mount, and e2bfs runs until the last copy is gone. So a
    test that makes one would otherwise keep the mounts of other workers alive.
    """
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0:
        run("mount", "--make-rslave", "/")
        run("umount", "--all", "--lazy", "--no-canonicalize", "--types", "fuse.e2bfs", check=False)


def detach(path):
    """Takes a mount away even if it is busy or its program is dead."""
    if is_mounted(path):
        run("fusermount3", "-uz", path, check=False)
        with suppress(OSError):  # This ends the mount's copies in other namespaces too.
            os.rmdir(path)
            os.mkdir(path)


class Mount:
    """`e2bfs -f` on self.path. self.env is its environment, which also suits e2bctl."""

    def __init__(self, path, source, options, env, log, flags=()):
        self.path = path
        self.files = path / "files"
        self.source = source
        self.env = env
        self.writeback = "writeback" in ",".join(options).split(",")
        self.process = None
        self._command = [E2BFS, "-f", *flags, *(["-o", ",".join(options)] if options else [])]
        self._log = log
        self._watchdog = None

    def start(self, time_limit):
        """Returns once it is mounted. After time_limit seconds it is torn down by force."""
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*self._command, self.source, self.path],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["bash", "-c", WATCHDOG, "watchdog", f"{time_limit:.1f}", str(self.pid), self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_until(lambda: is_mounted(self.path) or self.process.poll() is not None, "the mount")
        if not is_mounted(self.path):
            self.kill()
            code = self.process.poll()
            pytest.fail(f"e2bfs did not mount, and exited {code}:\n{self.log()}", pytrace=False)

    @property
    def pid(self):
        return self.process.pid

    def at(self, where):
        """The local path of an absolute path in the sandbox, or of a Guest's directory."""
        return self.files / getattr(where, "dir", where).lstrip("/")

    def log(self):
        return read_log(self._log)

    def status(self):
        return json.loads((self.path / "status.json").read_bytes())

    def counter(self, name):
        return self.status()["counters"][name]

    def settle(self):
        """Returns once every change so far is in the sandbox, in either mode."""
        if self.writeback and self._watchdog:
            run("sync", self.path)

    def ctl(self, *arguments, **options):
        """Runs e2bctl on this mount. The options are those of run()."""
        __tracebackhide__ = True
        options.setdefault("env", self.env)
        return run(E2BCTL, "-m", self.path, *arguments, **options)

    def unmount(self, expect=(0,)):
        """Unmounts, and fails unless e2bfs then exits with an expected code. Safe to repeat."""
        __tracebackhide__ = True
        if not self._watchdog:
            return
        detach(self.path)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        code = self.process.poll()
        self.kill()
        if code not in expect:
            ending = "did not exit (is a file still open?)" if code is None else f"exited {code}"
            pytest.fail(f"e2bfs {ending}:\n{self.log()[-5000:]}", pytrace=False)

    def kill(self):
        """Ends e2bfs as a crash would, and clears the mount point."""
        __tracebackhide__ = True
        if not self._watchdog:
            return
        watchdog, self._watchdog = self._watchdog, None
        watchdog.kill()
        watchdog.communicate()
        self.process.kill()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:  # It is stuck in a call to its own mount.
            run("umount", "--force", "--no-canonicalize", self.path, check=False)
        detach(self.path)
        assert_no_sanitizer_report("e2bfs", self.log())
