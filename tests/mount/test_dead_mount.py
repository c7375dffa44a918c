"""Mounting where a mount has died."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import E2BFS, require, run, wait_until
from harness.mounts import detach, require_fuse


def count_mounts(point):
    return Path("/proc/self/mounts").read_text().count(f" {point} ")


class Spot:
    """A mount point, and a user who runs e2bfs on it in the foreground."""

    def __init__(self, home, server, account):
        self.point = home / "mnt"
        self.processes = []
        self._command = [shutil.copy(E2BFS, home), "-f", server.url]
        env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "E2BFS_TOKEN": server.token}
        self.options = {"env": env, **account}

    def read(self, name):
        return run("cat", self.point / name, check=False, **self.options).stdout

    def mount(self, spelling=""):
        command = [*self._command, f"{self.point}{spelling}"]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, **self.options)
        self.processes.append(process)
        wait_until(lambda: process.poll() is not None or self.read("state"), "the mount", 120)
        assert process.poll() is None, process.stderr.read()
        return process


@pytest.fixture(params=["root", "nobody"])
def spot(request, server):
    require_fuse()
    require(os.geteuid() == 0, "only root can act as another user")
    user = pwd.getpwnam(request.param)
    with tempfile.TemporaryDirectory() as home:
        spot = Spot(Path(home), server, {"user": user.pw_uid, "group": user.pw_gid})
        spot.point.mkdir()
        for path in (home, spot.point):
            os.chown(path, user.pw_uid, user.pw_gid)
        yield spot
        for process in spot.processes:
            process.kill()
            process.communicate()
        detach(spot.point)


@pytest.mark.spare_machine
def test_a_dead_mount_is_cleared_though_a_program_is_inside(spot, guest):
    guest.write("f", "kept")
    first = spot.mount()
    script = 'cd "$0" && echo inside && exec sleep 600'
    command = ["sh", "-c", script, spot.point]
    shell = subprocess.Popen(command, stdout=subprocess.PIPE, **spot.options)
    spot.processes.append(shell)
    assert shell.stdout.readline() == b"inside\n"
    first.kill()
    first.wait()
    assert (count_mounts(spot.point), spot.read("state")) == (1, "")

    spot.mount("/")
    assert (count_mounts(spot.point), spot.read(f"home/{guest.name}/f")) == (1, "kept")


def test_a_living_mount_stays(mnt):
    done = run(E2BFS, "local", mnt.path, env=mnt.env, check=False)
    assert done.returncode == 1 and "already mounted" in done.stderr
    assert (count_mounts(mnt.path), mnt.status()["pid"]) == (1, mnt.pid)
