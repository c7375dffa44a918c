"""e2bfs-guest as a sandbox sees it. Give these a Guest of a private sandbox."""

import errno
import os

from .rig import failing_with
from .support import require_program, wait_until

SPOOLS = "{/var/tmp,/tmp,/dev/shm,~/.cache}/e2bfs-$UID"
OTHER_MACHINE = "x86_64" if os.uname().machine == "aarch64" else "aarch64"


def other_emulator():
    return require_program(f"qemu-{OTHER_MACHINE}")


def pids(guest):
    script = 'for p in /proc/[0-9]*; do read -r n <$p/comm && echo "${p##*/} $n"; done; true'
    lines = guest.run(script).stdout.decode().splitlines()
    return [line.split()[0] for line in lines if line.endswith(" e2bfs-guest")]


def send_signal(guest, name):
    guest.run(f"kill -{name} {' '.join(pids(guest))}", check=False)


def await_exit(guest, timeout=20):
    wait_until(lambda: not pids(guest), "e2bfs-guest to leave", timeout, interval=0.2)


def programs(guest):
    return guest.sh(f"shopt -s nullglob; echo {SPOOLS}/e2bfs-guest-*").split()


def assert_serves(mnt):
    """Each step needs a reply of the guest's."""
    __tracebackhide__ = True
    with failing_with(errno.ECONNREFUSED):
        open(mnt.path / "ports/1")
    job = mnt.path / "commands/alive"
    job.mkdir()
    (job / "cmd").write_text("echo alive")
    assert (job / "stdout.follow").read_text() == "alive\n"
    job.rmdir()
    assert "passwd" in os.listdir(mnt.files / "etc")
