"""Tests of files again, with the other processor's e2bfs-guest under qemu-user."""

import pytest
import test_basics
import test_posix
import test_posix_extras

from harness import Sandbox, Server, program
from harness.tampering import Tamperer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    emulator = program.other_emulator()
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox")).start()
    try:
        with Tamperer(sandbox) as proxy:
            proxy.prelude = f"""HOSTTYPE={program.OTHER_MACHINE}
                exec() {{ builtin exec {emulator} "${{@:3}}"; }}"""
            yield Server(proxy.url, sandbox.token)
    finally:
        sandbox.stop()


def test_it_is_emulated(mnt, guest):
    assert f"qemu-{program.OTHER_MACHINE}" in guest.sh("cat /proc/[0-9]*/cmdline || true")


# Between them, these have the guest make each kind of change and answer each kind of question.
test_sizes = test_basics.test_files_of_every_size_go_in_and_come_out
test_overwriting = test_basics.test_overwriting_keeps_the_mode_and_leaves_no_litter
test_editing = test_basics.test_appending_patching_and_truncating
test_names = test_basics.test_directories_renames_and_removal
test_space = test_basics.test_statfs_describes_the_sandbox_disk
test_links = test_posix.test_hard_links_share_their_content
stale = test_posix.stale
test_errors = test_posix.test_failures_have_the_errno_that_the_sandbox_gave
test_pins = test_posix.test_a_file_unlinked_while_open_lives_on
test_syncing = test_posix.test_fsync_delivers_an_open_file
test_times = test_posix.test_times_keep_their_nanoseconds
test_fifos = test_posix.test_fifos
test_allocating = test_posix.test_fallocate_grows_a_file_and_keeps_its_bytes
test_copying = test_posix.test_a_copy_within_the_mount_stays_in_the_sandbox
test_attributes = test_posix_extras.test_attributes_cross_both_ways
test_holes = test_posix_extras.test_holes_are_found_where_they_are
test_exchanging = test_posix_extras.test_names_are_exchanged
