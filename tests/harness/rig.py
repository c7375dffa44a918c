"""A mount behind a simulated link, with what the tests of faults keep needing."""

import errno
import os
import subprocess
from contextlib import ExitStack, contextmanager
from random import Random

import pytest

from .support import run, wait_until

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def noise(size, seed=0):
    """Bytes in which a misplaced part shows: the period is prime."""
    period = Random(seed).randbytes(min(size, 1_000_003))
    return (period * (size // 1_000_003 + 1))[:size]


def assert_same(found, wanted):
    """Spares pytest the diff of megabytes."""
    __tracebackhide__ = True
    if found != wanted:
        common = len(os.path.commonprefix([found, wanted]))
        pytest.fail(f"{len(found)} bytes differ from the {len(wanted)} wanted at offset {common}")


@contextmanager
def failing_with(code):
    with pytest.raises(OSError) as failure:
        yield
    assert errno.errorcode[failure.value.errno] == errno.errorcode[code]


class Rig:
    """self.work is self.guest's directory, through self.mnt, over self.wire."""

    def __init__(self, guest, wire, mnt, local, cleanup):
        self.guest = guest
        self.wire = wire
        self.mnt = mnt
        self.work = mnt.at(guest)
        self.local = local
        self._cleanup = cleanup

    def source(self, content, name="source"):
        """A local file to copy from."""
        (self.local / name).write_bytes(content)
        return self.local / name

    def spawn(self, *command, stdin=subprocess.DEVNULL):
        """Starts a program that ends with the test at the latest."""
        process = subprocess.Popen(
            # A shell leaves SIGINT ignored in what it starts in the background, pytest too.
            ["env", "--default-signal=INT", "LC_ALL=C", *command],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        self._cleanup.callback(self.wire.heal)
        return process

    def finish(self, *processes):
        """Waits for programs that must succeed, and for their changes."""
        __tracebackhide__ = True
        for process in processes:
            complaint = process.communicate()[1]
            assert process.returncode == 0, complaint
        self.mnt.settle()

    def complaint(self, process):
        """Why a program failed. With writeback, it may be the next sync that fails instead."""
        __tracebackhide__ = True
        complaint = process.communicate()[1]
        failed = process.returncode != 0
        if self.mnt.writeback:
            sync = run("env", "LC_ALL=C", "sync", self.mnt.path, check=False)
            complaint, failed = complaint + sync.stderr, failed or sync.returncode != 0
        assert failed, f"{process.args} succeeded"
        return complaint

    def transfer(self, name):
        """The entry of status.json for a file of ours, or None."""
        entries = self.mnt.status()["transfers"]
        return next((t for t in entries if t["path"].endswith(self.guest.path(name))), None)

    def wait_for_progress(self, name):
        __tracebackhide__ = True
        wait_until(lambda: (self.transfer(name) or {}).get("bytes"), f"{name} to be moving")

    def staging_files(self):
        return [name for name in self.guest.listdir() if name.startswith(".e2bfs-")]

    def assert_holds(self, name, content):
        __tracebackhide__ = True
        assert_same(self.guest.read(name), content)

    def assert_left_with(self, *names):
        """What a failure leaves may be removed in the background."""
        __tracebackhide__ = True
        wanted = sorted(names)
        wait_until(lambda: self.guest.listdir() == wanted, f"just {wanted}", interval=0.2)

    def assert_reported(self, text):
        """Both the log and status.json must have an error with this text."""
        __tracebackhide__ = True
        wait_until(
            lambda: any(text in error["message"] for error in self.mnt.status()["errors"]),
            f"an error about {text!r} in status.json",
            timeout=5,
        )
        assert text in self.mnt.log()


@pytest.fixture
def rig(guest, server, link, mount, tmp_path):
    """rig(*mount options, server=, writeback=, **link settings) returns a Rig."""
    shared = server
    with ExitStack() as cleanup:

        def start(*options, server=None, writeback=None, **settings):
            wire = link(server or shared, **settings)
            mnt = mount(*options, server=server, url=wire.url, writeback=writeback)
            return Rig(server.guest() if server else guest, wire, mnt, tmp_path, cleanup)

        yield start
