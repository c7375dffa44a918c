"""What the tests of an account's sandboxes share."""

import os
import re
import subprocess
import time

import pytest

from .support import E2BCTL, run, sh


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


class E2bctl:
    """e2bctl with an account's variables. Keywords that are in capitals replace those."""

    def __init__(self, env):
        self.env = env

    def run(self, *arguments, wrapper=(), **options):
        env = {**self.env, **{key: options.pop(key) for key in list(options) if key.isupper()}}
        return run(*wrapper, E2BCTL, *arguments, env=env, **options)

    def __call__(self, *arguments, **options):
        """Must succeed without a word on standard error. Returns its output."""
        done = self.run(*arguments, **options)
        assert done.stderr == ""
        return done.stdout

    def refusal(self, *arguments, code=1, **options):
        """Must fail with one sentence, which is returned."""
        done = self.run(*arguments, check=False, **options)
        assert (done.returncode, done.stdout) == (code, ""), done
        assert re.fullmatch(r"e2bctl: [^\x00-\x1f\x7f-\x9f]+\n", done.stderr), done.stderr
        assert "e2b_" not in done.stderr
        return done.stderr

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([E2BCTL, *arguments], env=self.env, **pipes, **options)


@pytest.fixture
def e2bctl(cloud, environment):
    return E2bctl({**environment, **cloud.env})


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
