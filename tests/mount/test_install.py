"""What `meson install` leaves works by itself, for anyone."""

import os
import tempfile
from pathlib import Path

from harness import BUILD, REPO, require_program, run
from harness.mounts import require_fuse

USE = """
set -euo pipefail
id -u
mkdir mnt sandbox
e2bfs local:sandbox mnt
trap 'fusermount3 -uzq mnt || true' EXIT
head -c 3000000 /dev/urandom >data
cp data mnt/home/
cmp data sandbox/data
mkdir mnt/commands/count
echo 'wc -c <data' >mnt/commands/count/cmd
cat mnt/commands/count/stdout.follow
e2bctl -m mnt unmount
"""

# Runs in a mount namespace of its own. There the checkout is gone, and /dev/fuse is open to all,
# as it is on a desktop but seldom in a container.
AS_NOBODY = """
set -euo pipefail
mkdir dev
mount -t tmpfs none dev
mknod -m 666 dev/fuse c 10 229
mount --bind dev/fuse /dev/fuse
mount -t tmpfs none "$1"
mount -t tmpfs none "$2"
chown 65534:65534 .
setpriv --reuid 65534 --regid 65534 --clear-groups bash -c "$3"
"""


def test_the_installed_programs_work_without_the_checkout_and_without_root():
    require_fuse()
    with tempfile.TemporaryDirectory() as root:
        run(require_program("meson"), "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
        (e2bfs,) = Path(root).glob("**/bin/e2bfs")
        command = ["timeout", "--signal=KILL", "50"]
        if os.geteuid() == 0:
            command += ["unshare", "--mount-proc", "--pid", "--kill-child"]
            command += ["bash", "-c", AS_NOBODY, "bash", BUILD, REPO, USE]
        else:
            command += ["bash", "-c", USE]
        done = run(*command, cwd=root, env={"HOME": root, "PATH": f"{e2bfs.parent}:/usr/bin:/bin"})

    uid, output = done.stdout.split()[:2]
    assert uid != "0"
    assert output == "3000000"
