"""Changes made in the sandbox show on the mount."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest

from harness import wait_until

pytestmark = pytest.mark.also_busybox


def read_if_there(path):
    with suppress(OSError):
        return path.read_text()


@contextmanager
def tail(flag, path, output):
    with output.open("w") as sink, subprocess.Popen(
        ["tail", flag, "-s", "0.05", path], stdout=sink, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.kill()


def test_every_kind_of_change_shows_by_itself(work, guest):
    guest.sh("for name in edited removed chmodded retyped; do echo old >$name; done; ln -s a link")
    assert [(work / name).read_text() for name in ("edited", "retyped")] == ["old\n"] * 2
    assert len(os.listdir(work)) == 5 and not (work / "added").exists()
    assert os.readlink(work / "link") == "a"

    guest.sh("echo new >edited; rm removed retyped; mkdir retyped; chmod 600 chmodded")
    guest.sh("touch added; ln -sf b link")
    wait_until(lambda: read_if_there(work / "edited") == "new\n", "the edit")
    wait_until(lambda: (work / "added").exists(), "the new file")
    wait_until(lambda: not (work / "removed").exists(), "the removal")
    wait_until(lambda: (work / "retyped").is_dir(), "the change of type")
    wait_until(lambda: (work / "chmodded").stat().st_mode & 0o777 == 0o600, "the mode")
    wait_until(lambda: os.readlink(work / "link") == "b", "the link")
    assert sorted(os.listdir(work)) == guest.listdir()


def test_without_a_cache_edits_of_one_size_and_second_show_at_once(mount, guest):
    work = mount("cache_timeout=0").at(guest)
    for number in range(5):
        guest.write("in-place", f"version {number}")
        guest.sh(f"printf {number} >new; touch -d @1000 new; mv new replaced")
        assert (work / "in-place").read_text() == f"version {number}"
        assert (work / "replaced").read_text() == str(number)


def test_the_cache_spares_the_link(mount, guest):
    guest.sh("touch a b c")
    mounted = mount("cache_timeout=3600,no_events")
    work = mounted.at(guest)
    os.listdir(work)
    requests = mounted.counter("requests")
    assert [(work / name).exists() for name in "abcd"] == [True, True, True, False]
    assert len(os.listdir(work)) == 3
    assert mounted.counter("requests") == requests


@pytest.mark.also_dormice
def test_the_work_of_a_job_shows_as_soon_as_it_ends(mount, guest):
    guest.sh("echo old >edited; touch removed")
    mounted = mount("cache_timeout=3600,no_events")
    work = mounted.at(guest)
    assert (work / "edited").read_text() == "old\n"
    assert (work / "removed").exists() and not (work / "added").exists()

    job = mounted.path / "commands" / guest.name
    job.mkdir()
    (job / "cmd").write_text(f"cd {guest.dir}; echo new >edited; rm removed; touch added")
    assert (job / "wait").read_text().strip() == "0"
    assert (work / "edited").read_text() == "new\n"
    assert (work / "added").exists() and not (work / "removed").exists()
    assert sorted(os.listdir(work)) == ["added", "edited"]


def test_tail_follows_a_growing_log(mount, guest, tmp_path):
    guest.write("log", "0\n")
    output = tmp_path / "output"
    with tail("-f", mount("cache_timeout=0.1").at(guest) / "log", output):
        for expected in ("0\n", "0\n1\n", "0\n1\n2\n"):
            wait_until(lambda: output.read_text() == expected, repr(expected))
            guest.sh(f"echo {len(expected) // 2} >>log")


def test_tail_follows_a_log_by_name_through_a_rotation(mount, guest, tmp_path):
    guest.write("log", "first\n")
    output = tmp_path / "output"
    with tail("-F", mount("cache_timeout=0.1").at(guest) / "log", output):
        wait_until(lambda: output.read_text() == "first\n", "the first line")
        guest.sh("echo second >>log")
        wait_until(lambda: output.read_text() == "first\nsecond\n", "the second line")
        guest.sh("mv log log.1; echo a longer line, in a new file >log")
        expected = "first\nsecond\na longer line, in a new file\n"
        wait_until(lambda: output.read_text() == expected, "the new file")
