"""Pauses that the mount gets across: the plan's cap on one run, and -o wake."""

import errno
import itertools
import os
import time

import pytest

from harness import wait_until
from harness.account import error_of, order, start_command, state

COUNT = "until [[ -e ~/stop ]]; do echo $((++n)); sleep 0.01; done; echo $n >&2; exit 3"


def near_the_cap(cloud, box, mnt, seconds):
    box.end = time.time() + seconds
    box.started = box.end - cloud.cap
    state(mnt)


@pytest.fixture
def capped(private_server, clouds, mount):
    """capped(source, *options) gives a cloud, a sandbox whose run ends in 8 s, and its mount."""

    def start(source, *options):
        cloud, server = clouds("current"), private_server()
        cloud.backend, cloud.shortest_refresh = lambda: server, 0
        source = source if source == "new" else cloud.add().id
        mnt = mount("timeout=9", "cache_timeout=0", *options, source=source, env=cloud.env)
        (box,) = cloud.sandboxes.values()
        box.exclusive = True
        near_the_cap(cloud, box, mnt, 8)
        return cloud, box, mnt

    return start


def test_transfers_get_across_the_cap(capped, settle):
    cloud, box, mnt = capped("new", "outage=2")
    cloud.pause_seconds = 3  # It counts as no outage.
    old = os.urandom(1 << 20) * 100
    (box.server.home / "down").write_bytes(old)
    written, read = [], []

    with open(mnt.path / "home/up", "wb", 0) as up, open(mnt.path / "home/down", "rb") as down:
        while not box.resumes:
            assert box.state == "running" or cloud.seen("POST", ".*/pause")
            written.append(os.urandom(200_000))
            up.write(written[-1])
            read.append(down.read(500_000))
            assert os.listdir(mnt.path / "home")
            time.sleep(0.05)
        read.append(down.read())
    settle()
    assert b"".join(read) == old
    assert (box.server.home / "up").read_bytes() == b"".join(written)
    assert mnt.status()["errors"] == []


def test_a_command_gets_across_the_cap_with_the_option(capped):
    cloud, box, mnt = capped("id", "rollover")
    job = start_command(mnt, "count", COUNT)
    wait_until(lambda: box.resumes, "a new run")
    (box.server.home / "stop").touch()
    assert (job / "wait").read_text() == "3\n"
    last = int((job / "stderr").read_text())
    assert (job / "stdout").read_text() == "".join(f"{n + 1}\n" for n in range(last))
    assert box.resumes == 1


def test_an_unmount_leaves_no_rollover_half_done(capped):
    cloud, box, mnt = capped("new", "keepalive=always")
    cloud.pause_seconds = 2
    wait_until(lambda: cloud.seen("POST", ".*/pause"), "a pause")
    mnt.unmount()
    assert (box.state, box.resumes) == ("running", 1)


def test_who_is_not_taken_across_the_cap(clouds, mount):
    cloud = clouds("current")
    cloud.shortest_refresh = 0
    ours = {"e2bfs-creation": "1"}
    boxes = [cloud.add(), cloud.add(metadata=ours), cloud.add(metadata=ours)]
    options = ["keepalive=always", "keepalive=always,no_rollover", "rollover"]
    mounts = [
        mount("timeout=6", "cache_timeout=0", option, source=box.id, env=cloud.env)
        for box, option in zip(boxes, options)
    ]
    for box, mnt in zip(boxes, mounts):
        near_the_cap(cloud, box, mnt, 5)
    wait_until(lambda: all(box.state == "gone" for box in boxes), "their ends")
    assert not cloud.seen("POST", ".*/pause") and "-o rollover" in mounts[0].log()


def test_a_rollover_that_cannot_resume_says_so(capped):
    cloud, box, mnt = capped("new", "keepalive=always")
    cloud.quota = 0
    wait_until(lambda: "which is paused: the team is at its quota" in mnt.log(), "the complaint")
    assert error_of(mnt.files) == errno.EHOSTDOWN


@pytest.mark.also_dormice
@pytest.mark.parametrize("noticed", [False, True], ids=["unnoticed", "noticed"])
def test_a_save_wakes_the_sandbox(noticed, cloud, hosted, guest, settle):
    box, mnt = hosted("wake", "outage=2", "cache_timeout=0")
    guest.write("notes", "old")
    cloud.resume_seconds = 3 * noticed
    box.pause()
    if noticed:
        assert state(mnt) == "paused"
    (mnt.at(guest) / "notes~").write_text("new")
    (mnt.at(guest) / "notes~").rename(mnt.at(guest) / "notes")
    settle()
    assert (guest.read("notes"), state(mnt), box.resumes) == (b"new", "running", 1)


def test_a_transfer_carries_on_after_another_clients_pause(hosted, guest, settle):
    box, mnt = hosted("wake")
    pieces = [os.urandom(3_000_000) for _ in range(4)]
    with open(mnt.at(guest) / "big", "wb", 0) as file:
        for piece, pauses in zip(pieces, itertools.cycle([True, False])):
            file.write(piece)
            if pauses:
                box.pause()
    settle()
    assert guest.read("big") == b"".join(pieces)


def test_only_a_call_wakes_the_sandbox(hosted, guest):
    box, mnt = hosted("wake", "cache_timeout=0")
    job = start_command(mnt, guest.name, f"until [[ -e {guest.dir}/stop ]]; do sleep 0.1; done")
    wait_until(lambda: (job / "status").read_text() == "running\n", "the command")
    time.sleep(4.5)  # A call just before a pause counts as cut by it.
    box.pause()
    wait_until(lambda: state(mnt) == "paused", "e2bfs to notice")
    os.statvfs(mnt.path)
    time.sleep(1.5)
    assert (mnt.status()["sandbox"]["state"], box.resumes) == ("paused", 0)

    (mnt.at(guest) / "stop").touch()
    assert ((job / "wait").read_text(), box.resumes) == ("0\n", 1)


def test_a_command_or_a_connection_wakes_the_sandbox(hosted):
    box, mnt = hosted("wake", "cache_timeout=0")
    box.pause()
    assert (mnt.ctl("run", "echo up").stdout, box.resumes) == ("up\n", 1)
    box.pause()
    with pytest.raises(ConnectionRefusedError):
        os.open(mnt.path / "ports/1", os.O_RDWR)
    assert box.resumes == 2


def test_a_pause_through_state_stands(hosted, guest):
    box, mnt = hosted("wake", "cache_timeout=0")
    order(mnt, "pause")
    assert (error_of(mnt.at(guest)), box.resumes) == (errno.EHOSTDOWN, 0)
    order(mnt, "resume")
    box.pause()
    assert (error_of(mnt.at(guest)), box.resumes) == (None, 2)


def test_a_wake_that_is_refused_fails_the_call_and_no_later_one(cloud, hosted, guest):
    box, mnt = hosted("wake", "cache_timeout=0")
    box.pause()
    cloud.quota = 0
    assert error_of(mnt.at(guest)) == errno.EHOSTDOWN
    assert "quota" in mnt.ctl("status").stdout
    cloud.quota = 1
    assert error_of(mnt.at(guest)) is None


def test_in_a_fleet_entering_wakes_and_listing_does_not(cloud, mount):
    entered, listed = cloud.add(state="paused"), cloud.add(state="paused")
    fleet = mount("wake", source="account", env=cloud.env).path / "sandboxes"
    assert [(fleet / name / "state").read_text() for name in os.listdir(fleet)] == ["paused\n"] * 2
    assert os.listdir(fleet / entered.id / "files")
    assert (entered.resumes, listed.resumes) == (1, 0)
