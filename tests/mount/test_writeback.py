"""-o writeback and e2bctl batch: many changes to a round trip, and no failure unreported."""

import json
import os
import time

import pytest

from harness import E2BCTL, run, sh, wait_until
from harness.trees import MIB, describe, make_tree, random_bytes

FILES = 120


@pytest.fixture
def many(tmp_path):
    root = make_tree(tmp_path / "many")
    for number in range(FILES):
        (root / "src" / str(number)).write_bytes(random_bytes(1000, number))
    return root


@pytest.fixture
def doomed(mount, guest):
    """doomed(writeback) returns a mount that does not know yet that locked/ cannot be written."""

    def start(writeback):
        guest.sh("mkdir locked")
        mounted = mount("cache_timeout=3600", "no_events", writeback=writeback)
        for directory in (".", "locked"):
            os.listdir(mounted.at(guest) / directory)
        guest.sh("chmod 555 locked")
        return mounted

    return start


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_small_files_travel_together(mount, guest, many):
    mounted = mount(writeback=True)
    run("rsync", "-a", f"{many}/", mounted.at(guest))
    run("sync", mounted.path)
    assert describe(guest) == describe(many)
    assert mounted.counter("requests") < FILES


def test_changes_arrive_unasked_and_in_order(mount, guest, tmp_path):
    script = """
        mkdir a; echo 1 >a/f; mv a b; mkdir a; echo 2 >a/f; mv b/f a/g; rmdir b
        echo 3 >x; echo 4 >y; mv x t; mv y x; mv t y; echo 5 >>x; chmod 600 y
        echo 6 >gone; rm gone; mkdir gone; echo 7 >z; ln z hard; rm z; ln -s a z; echo 8 >z/h
        echo >done
    """
    for directory in (tmp_path, mount(writeback=True).at(guest)):
        sh(script, cwd=directory)
    wait_until(lambda: guest.exists("done"), "the last change")
    assert describe(guest, times=False) == describe(tmp_path, times=False)


@pytest.mark.also_busybox
def test_what_arrives_late_keeps_the_time_that_it_showed(rig, guest):
    """rsync sets no time that looks right already, so it must not change on arrival."""
    late = rig("cache_timeout=3600", writeback=True)
    os.listdir(late.work)
    late.wire.set(silent=1)
    shown = sh("ln -s file link; echo content >file; stat -c %Y link file", cwd=late.work)
    time.sleep(1.1)
    late.wire.heal()
    late.mnt.settle()
    assert guest.sh("stat -c %Y link file") == shown


@pytest.mark.parametrize("how", ["e2bctl", "fusermount3"])
def test_unmounting_delivers_what_is_waiting(mount, guest, many, how):
    mounted = mount(writeback=True)
    run("cp", "-a", many, mounted.at(guest))
    if how == "e2bctl":
        mounted.ctl("unmount")
    else:
        mounted.unmount()
    assert describe(guest, "many") == describe(many)


def test_a_job_sees_all_earlier_changes(mount, guest, many):
    mounted = mount(writeback=True)
    run("cp", "-a", many, mounted.at(guest))
    assert mounted.ctl("run", f"cat {guest.dir}/many/src/[0-9]* | wc -c").stdout == f"{FILES}000\n"


def test_sync_reports_a_failure_once_and_other_files_arrive(doomed, guest):
    mounted = doomed(writeback=True)
    work = mounted.at(guest)
    for name in ("before", "locked/victim", "after"):
        (work / name).write_text(name)

    failed = run("sync", mounted.path, check=False)
    assert failed.returncode != 0 and "Permission denied" in failed.stderr
    assert "locked/victim" in json.dumps(mounted.status()["errors"])
    assert "locked/victim" in mounted.log()
    run("sync", mounted.path)
    assert guest.sh("cat before after") == "beforeafter"
    assert os.listdir(work / "locked") == []


def test_unmount_names_a_file_that_failed(doomed, guest):
    mounted = doomed(writeback=True)
    (mounted.at(guest) / "locked/victim").write_text("lost")
    failed = mounted.ctl("unmount", check=False)
    assert failed.returncode != 0 and "locked/victim" in failed.stderr
    mounted.unmount(expect=(0, 1))


def test_a_job_does_not_run_after_an_unreported_failure(doomed, guest):
    mounted = doomed(writeback=True)
    (mounted.at(guest) / "locked/victim").write_text("lost")
    failed = mounted.ctl("run", f"touch {guest.dir}/ran", check=False)
    assert failed.returncode == 125 and "locked/victim" in failed.stderr
    assert not guest.exists("ran")


def test_a_crash_keeps_what_was_synced_and_tears_nothing(mount, guest):
    def content(version, number):
        return random_bytes(3 * MIB if number == 20 else 5000, f"{version} {number}")

    mounted = mount(writeback=True)
    for version in ("synced", "waiting"):
        for number in range(40):
            (mounted.at(guest) / str(number)).write_bytes(content(version, number))
        if version == "synced":
            mounted.settle()
    mounted.kill()
    for number in range(40):
        assert guest.read(str(number)) in (content("synced", number), content("waiting", number))


def test_batch_is_writeback_for_one_command(mount, guest, many):
    mounted = mount(writeback=False)
    mounted.ctl("batch", "rsync", "-a", f"{many}/", mounted.at(guest))
    assert describe(guest) == describe(many)
    assert mounted.counter("requests") < FILES
    assert mounted.ctl("batch", "sh", "-c", "exit 7", check=False).returncode == 7


def test_batch_names_a_file_that_failed(doomed, guest):
    mounted = doomed(writeback=False)
    victim = mounted.at(guest) / "locked/victim"
    failed = mounted.ctl("batch", "sh", "-c", 'echo lost >"$0"; true', victim, check=False)
    assert failed.returncode != 0 and "locked/victim" in failed.stderr


def test_batch_leaves_other_programs_their_errors(doomed, guest, tmp_path):
    mounted = doomed(writeback=False)
    script = """
        mkfifo started finish
        "$1" -m "$2" batch sh -c 'echo >started; cat finish' &
        cat started
        cp /etc/passwd "$3" 2>&1 || true
        echo >finish
        wait
    """
    output = sh(script, E2BCTL, mounted.path, mounted.at(guest) / "locked", cwd=tmp_path,
                env=mounted.env)
    assert "Permission denied" in output


def test_a_long_run_of_small_files_earns_one_hint(mount, guest, many):
    mounted = mount(writeback=False)
    run("cp", "-r", many, mounted.at(guest))
    assert mounted.log().count("e2bctl batch") == 1
