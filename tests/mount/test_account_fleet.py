"""The source account, and its sandboxes/."""

import errno
import os
import subprocess
import time

import pytest

from harness import run, sh, wait_until
from harness.web import Reply

pytestmark = pytest.mark.also_dormice


def test_a_thousand_sandboxes_list_with_none_woken(cloud, mount):
    for number in range(1000):
        cloud.add(state="paused" if number % 2 else "running", auto_resume=True)
    mnt = mount(source="account", env=cloud.env)
    assert sorted(os.listdir(mnt.path / "sandboxes")) == sorted(cloud.sandboxes)
    assert sh('ls -l "$1/sandboxes"', mnt.path).count("\ndr") == 1000
    assert not cloud.proxy.requests
    assert {(r.method, r.path) for r in cloud.requests} == {("GET", "/v2/sandboxes")}
    assert len(os.listdir(f"/proc/{mnt.pid}/task")) < 20


def test_browsing_never_resumes(cloud, mount, guest):
    never, entered = cloud.add(state="paused", auto_resume=True), cloud.add()
    entered.auto_resume = not cloud.dormice
    fleet = mount(source="account", env=cloud.env).path / "sandboxes"
    assert os.listdir(fleet / entered.id / "files")
    # The request for events may still be on its way, and any request resumes such a sandbox.
    counts = []

    def is_quiet():
        counts.append(len(entered.traffic))
        return counts[-4:] == counts[-1:] * 4

    wait_until(is_quiet, "the mount's last request", interval=0.2)
    entered.pause()
    time.sleep(1.1)  # For so long, e2bfs believes that the sandbox runs.

    run("find", fleet, "-maxdepth", "3", "-ls", check=False)
    with pytest.raises(OSError) as caught:
        os.listdir(fleet / never.id / "files")
    assert caught.value.errno == errno.EHOSTDOWN
    assert (fleet / never.id / "state").read_text() == "paused\n"
    assert (never.resumes, entered.resumes, never.traffic) == (0, 0, [])

    (fleet / never.id / "state").write_text("resume")
    guest.write("a", "hello")
    assert (fleet / never.id / "home" / guest.name / "a").read_text() == "hello"


def test_metadata_chooses_the_sandboxes(cloud, mount):
    ours, theirs = cloud.add(metadata={"app": "demo"}), cloud.add(metadata={"app": "other"})
    fleet = mount("cache_timeout=0", source="account:app=demo", env=cloud.env).path / "sandboxes"
    assert os.listdir(fleet) == [ours.id]
    later = cloud.add(metadata={"app": "demo", "n": "2"})
    assert (fleet / later.id).is_dir()
    for name in (theirs.id, "inone", "a b", "x?y", "%2e%2e"):
        assert not (fleet / name).exists()
    ours.kill()
    assert os.listdir(fleet) == [later.id]


def test_the_last_value_of_a_key_counts(cloud, mount):
    _, last = cloud.add(metadata={"app": "a"}), cloud.add(metadata={"app": "b"})
    mnt = mount(source="account:app=a,app=b", env=cloud.env)
    assert os.listdir(mnt.path / "sandboxes") == [last.id]


def test_a_stalled_or_dead_sandbox_holds_up_no_other(cloud, mount, guest):
    stalled, dead, good = cloud.add(stalled=True), cloud.add(server=None), cloud.add()
    mnt = mount(source="account", env=cloud.env)
    fleet = mnt.path / "sandboxes"
    waiting = [subprocess.Popen(["ls", fleet / box.id / "files"]) for box in (stalled, dead)]
    try:
        wait_until(lambda: stalled.traffic and dead.traffic, "both to be tried")
        (fleet / good.id / "home" / guest.name / "a").write_text("hello")
        assert len(os.listdir(fleet)) == 3 and mnt.status()
        assert (fleet / stalled.id / "state").read_text() == "running\n"
        assert [process.poll() for process in waiting] == [None, None]
    finally:
        for process in waiting:
            process.kill()
            process.wait()


def test_gone_sandboxes_are_freed(cloud, mount):
    entered, listed, held = cloud.add(), cloud.add(), cloud.add()
    mnt = mount("timeout=1", "cache_timeout=0", source="account", env=cloud.env)
    fleet = mnt.path / "sandboxes"
    assert os.listdir(fleet / entered.id / "files/usr")
    with open(fleet / held.id / "files/usr/bin/env", "rb") as file:
        for box in (entered, listed, held):
            box.kill()
        wait_until(lambda: not os.listdir(fleet), "an empty listing")
        wait_until(lambda: mnt.status()["known_sandboxes"] == 1, "the unused ones to be freed")
        with pytest.raises(OSError) as caught:
            file.read()
        assert caught.value.errno == errno.ENODEV
    assert not (fleet / entered.id).exists()


def test_rate_limits_are_heeded_before_they_are_hit(cloud, mount):
    for _ in range(700):
        cloud.add()
    cloud.rate_limit = 3
    assert mount(source="account", env=cloud.env).status()["known_sandboxes"] == 700
    assert [request.status for request in cloud.requests] == [200] * 7


def test_sigterm_ends_a_mount_that_is_freeing_sandboxes(cloud, mount):
    boxes = [cloud.add(server=None) for _ in range(3)]
    mnt = mount("timeout=1", "cache_timeout=0", source="account", env=cloud.env)
    fleet = mnt.path / "sandboxes"
    assert len(os.listdir(fleet)) == 3
    for box in boxes:
        box.kill()
    cloud.inject("GET", "/sandboxes/.*", Reply(503), count=10**6)
    assert not os.listdir(fleet)

    # The first lookup holds up the freeing, which holds up the others.
    lookups = []
    for number, pause in enumerate([1.5, 0, 0, 0.3]):
        lookups.append(subprocess.Popen(["test", "-e", fleet / f"i{number}"]))
        time.sleep(pause)
    mnt.process.terminate()
    assert mnt.process.wait(10) == 0
    assert [lookup.wait(10) for lookup in lookups] == [1] * 4
