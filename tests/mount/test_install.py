"""What `meson install` leaves works by itself."""

import os
import pwd
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, REPO, require, require_program, run
from harness.mounts import require_fuse

USE = """
set -euo pipefail
mkdir mnt sandbox
e2bfs local:sandbox mnt
trap 'fusermount3 -uzq mnt || true' EXIT
head -c 3000000 /dev/urandom >data
cp data mnt/home/
cmp data sandbox/data
[[ -O mnt/home/data && -O sandbox/data ]]
mkdir mnt/commands/count
echo 'wc -c <data' >mnt/commands/count/cmd
cat mnt/commands/count/stdout.follow
e2bctl -m mnt unmount
"""


def install(directory):
    command = [require_program("meson"), "install", "-C", BUILD, "--no-rebuild", "--strip"]
    run(*command, "--destdir", directory)


def use(prefix, home, seconds, **account):
    require_fuse()
    (e2bfs,) = prefix.glob("**/bin/e2bfs")
    env = {"HOME": str(home), "PATH": f"{e2bfs.parent}:/usr/bin:/bin"}
    # TERM comes first, so that the script's trap can take the mount away.
    command = ["timeout", "--kill-after=5", str(seconds), "bash", "-c", USE]
    assert run(*command, cwd=home, env=env, **account).stdout.split()[0] == "3000000"


def test_the_installed_programs_work_and_know_nothing_of_the_checkout(tmp_path):
    install(tmp_path)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        content = file.read_bytes()
        assert bytes(REPO) not in content and bytes(BUILD) not in content, file
    use(tmp_path, tmp_path, 45)


@pytest.mark.spare_machine
@pytest.mark.timeout(300)
def test_the_installed_programs_work_for_a_user_who_is_not_root():
    require(os.geteuid() == 0, "only root can act as another user")
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        prefix, home = Path(public, "prefix"), Path(public, "home")
        install(prefix)
        home.mkdir()
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        use(prefix, home, 200, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
