"""Sample data, and descriptions of trees that can be compared across the mount."""

import os
import random
import stat
from contextlib import contextmanager

import pytest

from .guest import Guest, quote
from .support import sh

MIB = 1 << 20
OLD_TIME = 1_500_000_000

# Only what busybox can do too. One process a kind of entry, since this runs often.
DESCRIBE = """
find . -mindepth 1 -type d -exec stat -c '%n directory %a' {} +
find . -type f -exec stat -c "%n file %a %s %h $time" {} +
find . -type f -exec sha256sum {} +
find . -type l -exec stat -c %N {} + | tr -d "'"
"""


def random_bytes(size, seed=0):
    return random.Random(seed).randbytes(size)


def make_tree(root):
    """Makes a small tree with one of everything that an archive usually holds."""
    for directory in ("src/deep/er", "empty", "private"):
        (root / directory).mkdir(parents=True)
    files = {
        "README": (b"read me\n", 0o644),
        "nothing": (b"", 0o644),
        "run me.sh": (b"#!/bin/sh\necho ran\n", 0o755),
        "src/read-only": (b"fixed\n", 0o444),
        "src/deep/er/blob": (random_bytes(MIB + 1), 0o640),
        "private/key": (b"secret\n", 0o600),
    }
    for number, (name, (content, mode)) in enumerate(files.items()):
        (root / name).write_bytes(content)
        (root / name).chmod(mode)
        os.utime(root / name, (OLD_TIME, OLD_TIME + number))
    (root / "src/up").symlink_to("../README")
    (root / "dangling").symlink_to("nowhere")
    (root / "private").chmod(0o700)
    return root


def describe(where, name=".", times=True):
    """Lists the kinds, modes, contents and link targets in a local directory or a Guest's."""
    script = f"export LC_ALL=C; time={'%Y' if times else ''}; cd {quote(name)}; {DESCRIBE}"
    lines = where.sh(script) if isinstance(where, Guest) else sh(script, cwd=where)
    return sorted(lines.splitlines())


def permissions(path):
    return stat.S_IMODE(path.lstat().st_mode)


@contextmanager
def opened(path, flags, mode=0o644):
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def fails_with(*codes):
    with pytest.raises(OSError) as failure:
        yield
    assert failure.value.errno in codes, failure.value
