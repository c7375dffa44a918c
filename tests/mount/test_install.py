"""What `meson install` leaves works by itself."""

from pathlib import Path

from harness import BUILD, REPO, require_program, run
from harness.mounts import require_fuse

USE = """
set -euo pipefail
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


def test_the_installed_programs_work_and_know_nothing_of_the_checkout(tmp_path):
    require_fuse()
    install = [require_program("meson"), "install", "-C", BUILD, "--no-rebuild", "--strip"]
    run(*install, "--destdir", tmp_path)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        content = file.read_bytes()
        assert bytes(REPO) not in content and bytes(BUILD) not in content, file

    (e2bfs,) = tmp_path.glob("**/bin/e2bfs")
    env = {"HOME": str(tmp_path), "PATH": f"{e2bfs.parent}:/usr/bin:/bin"}
    # TERM comes first, so that the script's trap can take the mount away.
    command = ["timeout", "--kill-after=5", "45", "bash", "-c", USE]
    assert run(*command, cwd=tmp_path, env=env).stdout.split()[0] == "3000000"
