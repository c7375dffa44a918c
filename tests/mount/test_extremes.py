"""The largest files and the most open files do the mount no harm."""

import os
from contextlib import ExitStack

from harness import wait_until
from harness.rig import KIB, MIB, assert_same
from harness.trees import opened

LARGEST = 2**63 - 1


def test_files_that_are_open_and_not_read_keep_to_the_budget(mount, guest):
    guest.sh("head -c 50M /dev/urandom | split -b 256K")
    mnt = mount("memory=8M", writeback=False)
    names = guest.listdir()
    with ExitStack() as stack:
        files = [stack.enter_context(opened(mnt.at(guest) / name, os.O_RDONLY)) for name in names]
        wait_until(lambda: not mnt.status()["transfers"], "the mount to be idle")
        assert mnt.counter("bytes_downloaded") < 16 * MIB
        assert mnt.status()["memory"]["used"] == 0
        for index in (0, -1):
            assert_same(os.read(files[index], 512 * KIB), guest.read(names[index]))


def test_the_end_of_the_largest_file(private_server, mount):
    sandbox = private_server()
    guest, mnt = sandbox.guest(), mount(server=sandbox)
    guest.sh(f"cd /dev/shm; truncate -s {LARGEST - 3} f; printf end >>f")
    with opened(mnt.at("/dev/shm/f"), os.O_RDONLY) as file:
        assert os.fstat(file).st_size == LARGEST
        assert_same(os.pread(file, 4 * MIB, LARGEST - 4 * MIB), bytes(4 * MIB - 3) + b"end")
