"""envd logs every URL and the body of every call but an upload, and its log leaves the sandbox."""

import base64
import os

import pytest

from harness import sh
from harness.jobs import command
from harness.tampering import Tamperer

SECRET = "s3cr3t" * 3

WORK = """
mkdir $1; cd $1; echo $1 >$1.txt; echo $1 >>$1.txt; ln -s $1.txt $1.link; chmod 600 $1.txt
mv $1.txt $1.moved; yes $1 | head -c 3M >$1.large || true; sync .; sleep 1
grep -rc $1 .; cp $1.large $1.copy; df .; rm $1.link; ! rmdir ../$1; sync .
"""


@pytest.mark.also_writeback
@pytest.mark.also_old_envd
def test_envd_is_told_no_name_content_command_or_variable(server, mount, guest):
    with Tamperer(server) as proxy:
        mnt = mount(url=proxy.url)
        sh(WORK, SECRET, cwd=mnt.at(guest))
        os.setxattr(mnt.at(guest) / SECRET, f"user.{SECRET}", SECRET.encode())
        job = command(mnt, guest, SECRET)
        inputs = {"env": f"{SECRET}={SECRET}", "cwd": guest.path(SECRET), "stdin": SECRET}
        output = job.run(f"cat; echo ${SECRET}; cat {SECRET}.copy", **inputs)
        assert output.startswith(2 * SECRET.encode()) and len(output) > 3 << 20
        mnt.unmount()

    told = b"".join(proxy.calls) + "".join(proxy.seen).encode()
    assert b"exec -a e2bfs-guest" in told and b"/files?path=" in told
    for start in range(3):
        assert base64.b64encode(SECRET[start:][:6].encode()) not in told
    assert b"s3cr3t" not in told and guest.name.encode() not in told
