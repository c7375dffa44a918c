"""What the tests of an account's sandboxes share."""

import os
import time

import pytest

from .support import sh


@pytest.fixture
def hosted(cloud, mount):
    """hosted(*options, **fields) gives a sandbox and its mount. Its time starts once mounted."""
    cloud.shortest_refresh = 0

    def start(*options, seconds=300, **fields):
        box = cloud.add(**fields)
        mnt = mount(*options, source=box.id, env=cloud.env)
        box.end = time.time() + seconds
        (mnt.path / "state").read_text()
        return box, mnt

    return start


def state(mnt):
    return (mnt.path / "state").read_text().strip()


def order(mnt, word):
    sh('echo "$1" >"$2/state"', word, mnt.path)


def error_of(path):
    try:
        os.listdir(path)
    except OSError as error:
        return error.errno


def error_of_order(mnt, word):
    with open(mnt.path / "state", "wb", buffering=0) as file, pytest.raises(OSError) as caught:
        file.write(word.encode() + b"\n")
    return caught.value.errno


def start_command(mnt, name, script):
    job = mnt.path / "commands" / name
    job.mkdir()
    (job / "cmd").write_text(script)
    return job
