"""New content replaces a file whole, whatever happens to e2bfs or to the writer."""

import os
import signal
import subprocess

import pytest
from harness import run, wait_until
from harness.rig import KIB, MIB, assert_same, noise


def start_staging(r, name, content):
    """Returns a writer that keeps the file open until it is finished, once the sandbox has some.

    It is a process of its own, since each child of ours would close a copy of our descriptor.
    """
    source = r.source(content, r.guest.name)
    script = 'exec cat "$0" - >"$1"'
    writer = r.spawn("bash", "-c", script, source, r.work / name, stdin=subprocess.PIPE)
    wait_until(r.staging_files, "a staging file", interval=0.1)
    return writer


@pytest.mark.also_writeback
def test_an_overwrite_keeps_mode_owner_and_links(rig):
    r = rig()
    r.guest.sh("echo old | tee plain linked target; chmod 751 *; ln linked twin; ln -s target soft")
    before = r.guest.sh("stat -c '%n %A %u %g %h' *")
    content = noise(MIB)
    for name in ("plain", "linked", "soft"):
        (r.work / name).write_bytes(content)
    r.mnt.settle()
    assert r.guest.sh("stat -c '%n %A %u %g %h' *") == before
    for name in ("plain", "twin", "target"):
        r.assert_holds(name, content)


def test_a_file_in_a_directory_that_cannot_be_written_is_overwritten(rig):
    r = rig()
    r.guest.sh("mkdir locked; echo old >locked/file; chmod 555 locked")
    (r.work / "locked/file").write_bytes(noise(2 * MIB))
    r.mnt.settle()
    r.assert_holds("locked/file", noise(2 * MIB))


@pytest.mark.also_writeback
def test_the_old_content_stands_until_close_and_staging_never_shows(rig, mount):
    r = rig()
    r.guest.write("file", "old")
    writer = start_staging(r, "file", noise(8 * MIB))
    for work in (r.work, mount().at(r.guest)):
        assert os.listdir(work) == ["file"]
        assert not (work / r.staging_files()[0]).exists()
    r.assert_holds("file", b"old")
    r.finish(writer)
    r.assert_holds("file", noise(8 * MIB))
    r.assert_left_with("file")


def test_emptying_a_file_waits_for_the_last_close(rig):
    r = rig()
    r.guest.write("file", "old")
    with open(r.work / "file", "wb") as file:
        os.close(os.dup(file.fileno()))  # As a shell's > does.
        r.assert_holds("file", b"old")
    wait_until(lambda: r.guest.stat("file", "%s") == "0", "the file to be emptied")


@pytest.mark.also_writeback
def test_appends_show_without_a_close_and_spare_those_of_the_sandbox(rig):
    r = rig()
    r.guest.write("log", "old\n")
    with open(r.work / "log", "ab", buffering=0) as log:
        log.write(b"ours\n")
        wait_until(lambda: r.guest.read("log") == b"old\nours\n", "the append")
        r.guest.sh("echo theirs >>log")
        log.write(b"ours again\n")
    r.mnt.settle()
    r.assert_holds("log", b"old\nours\ntheirs\nours again\n")


def test_what_a_killed_writer_wrote_is_kept(rig):
    r = rig()
    script = 'exec >"$0"; printf %s "$1"; kill -KILL $$'
    assert r.spawn("bash", "-c", script, r.work / "file", "partial").wait() == -signal.SIGKILL
    wait_until(lambda: r.guest.exists("file") and r.guest.read("file") == b"partial", "the bytes")


@pytest.mark.parametrize("size", [4 * KIB, 1200 * KIB])
def test_a_crash_at_any_point_of_an_overwrite_leaves_old_or_new(rig, size):
    """Kills e2bfs at the first request of the copy, then at the second, and so on to the last."""
    old, new = noise(size, 1), noise(size, 2)
    outcomes = []
    while new not in outcomes:
        r = rig("cache_timeout=60")
        name = f"file{len(outcomes)}"
        r.guest.write(name, old)
        (r.work / name).stat()
        r.wire.set(rtt=0.01)
        point = r.wire.counters().requests + len(outcomes) + 1
        copy = r.spawn("bash", "-c", 'cp "$0" "$1" && sync "$1"', r.source(new), r.work / name)
        wait_until(
            lambda: r.wire.counters().requests >= point or copy.poll() is not None, interval=0.001
        )
        r.mnt.kill()
        succeeded = copy.wait() == 0
        wait_until(lambda: r.wire.counters().open == 0, "the last request to land")
        outcomes.append(r.guest.read(name))
        assert_same(outcomes[-1], new if succeeded or outcomes[-1] != old else old)


def test_a_crash_with_writeback_keeps_what_was_synced_and_tears_nothing(rig):
    r = rig(writeback=True, rtt=0.02, rate=4e6)
    old = {f"{n:03}": noise(20 * KIB, n) for n in range(60)}
    new = {f"{n:03}": noise(30 * KIB, 1000 + n) for n in range(120)}
    for name, content in old.items():
        (r.work / name).write_bytes(content)
    run("sync", r.mnt.path)

    synced = r.wire.counters().bytes_up
    for name, content in new.items():
        (r.work / name).write_bytes(content)
    wait_until(lambda: r.wire.counters().bytes_up > synced + MIB, "some of the new files")
    r.mnt.kill()
    wait_until(lambda: r.wire.counters().open == 0, "the last request to land")

    present = set(r.guest.listdir()) & set(new)
    assert present >= set(old)
    torn = [name for name in present if r.guest.read(name) not in (old.get(name), new[name])]
    assert not torn


def test_a_later_mount_sweeps_after_a_crash_but_not_after_the_living(rig, private_server):
    server = private_server()
    content = noise(8 * MIB)
    living, doomed = rig(server=server), rig(server=server)
    doomed.guest.write("file", "old")
    start_staging(doomed, "file", content)
    writer = start_staging(living, "file", content)
    doomed.mnt.kill()

    rig(server=server)
    doomed.assert_left_with("file")
    assert living.staging_files()
    living.finish(writer)
    living.assert_holds("file", content)
    doomed.assert_holds("file", b"old")

    def parts():
        return living.guest.sh("find /var/tmp/e2bfs-* -type f -size +64k ! -perm -u+x")

    wait_until(lambda: not parts(), "the spool to be swept", interval=0.2)
