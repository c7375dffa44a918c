"""keepalive, timeout and state: when a sandbox is extended, and what a pause does to a mount."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.account import error_of, error_of_order, order, start_command, state
from harness.preempt import preempting_in
from harness.servers import Server
from harness.web import Reply


@pytest.mark.also_dormice
def test_a_copy_outlasts_the_lifetime(hosted, guest, settle):
    box, mnt = hosted("timeout=3", "cache_timeout=0", seconds=3)
    with open(mnt.at(guest) / "slow", "wb", buffering=0) as file:
        for _ in range(14):
            file.write(b"x" * 500_000)
            time.sleep(0.5)
    settle()
    assert guest.stat("slow", "%s") == "7000000"
    assert (box.state, box.resumes) == ("running", 0)
    assert box.end < time.time() + 3.1


@pytest.mark.also_dormice
def test_a_longer_timeout_stays(cloud, hosted, guest):
    box, mnt = hosted("timeout=2", "keepalive=always", seconds=1000)
    end = box.end
    (mnt.at(guest) / "a").write_text("hello")
    looks = len(cloud.requests)
    wait_until(lambda: len(cloud.requests) >= looks + 3, "the keeper's rounds")
    order(mnt, "resume")
    mnt.unmount()
    assert box.end == end and not cloud.seen("POST", ".*/timeout")


def test_a_timeout_that_another_client_cuts_is_extended_again(hosted):
    box, mnt = hosted("timeout=4", "keepalive=always", seconds=1000)
    box.end = cut = time.time() + 4
    wait_until(lambda: time.time() > cut + 0.2, "the shorter end")
    assert box.state == "running"


def test_an_idle_mount_lets_its_sandbox_expire(hosted):
    box, mnt = hosted("timeout=2", "cache_timeout=0", seconds=2)
    wait_until(lambda: mnt.status()["sandbox"]["state"] == "gone", "e2bfs to notice the end")
    assert box.state == "gone"
    assert error_of(mnt.files) == errno.ENODEV


def test_df_keeps_no_sandbox_alive(hosted):
    box, mnt = hosted("timeout=2", "cache_timeout=0.3", seconds=2)
    assert os.statvfs(mnt.path).f_blocks > 0
    wait_until(lambda: os.statvfs(mnt.path) and box.state == "gone", "the end", timeout=10)
    wait_until(lambda: os.statvfs(mnt.path).f_blocks == 0, "df to show no disk")


def test_a_job_that_is_left_at_once_still_gets_its_time(cloud, hosted, guest):
    box, mnt = hosted("timeout=3000")
    cloud.inject("POST", ".*/(refreshes|connect)", Reply(429, headers={"Retry-After": "1"}))
    start_command(mnt, guest.name, "sleep 5")
    mnt.ctl("unmount")
    assert box.end - time.time() == pytest.approx(3000, abs=60)


def test_resume_grants_a_timeout_of_hours(cloud, hosted):
    cloud.cap = 86400
    box, mnt = hosted("timeout=28800", "keepalive=never")
    order(mnt, "pause")
    order(mnt, "resume")
    assert box.end - time.time() == pytest.approx(28800, abs=60)


def test_keepalive_never_lets_a_busy_sandbox_expire(hosted, guest):
    box, mnt = hosted("keepalive=never", "cache_timeout=0", seconds=2, auto_pause=True)
    work = mnt.at(guest)
    assert wait_until(lambda: error_of(work), "the end", interval=0.2) == errno.EHOSTDOWN
    assert state(mnt) == box.state == "paused"


@pytest.mark.parametrize("cap, expected", [(86400, 7200), (3600, 3600)])
def test_a_timeout_of_hours_reaches_as_far_as_the_plan_allows(cap, expected, cloud, mount):
    cloud.cap = cap
    if cloud.dormice:
        pytest.skip("Dormice has no cap")
    box = cloud.add()  # hosted() sets the end once mounted, which could undo the extension.
    mount("timeout=7200", "keepalive=always", source=box.id, env=cloud.env)
    wait_until(lambda: abs(box.end - time.time() - expected) < 30, "the extension")


def test_a_wrong_local_clock_does_no_harm(cloud, hosted):
    cloud.clock_skew = 1000
    box, mnt = hosted("timeout=60", "keepalive=always", "cache_timeout=0", seconds=20)
    wait_until(lambda: box.end > time.time() + 40, "the extension", timeout=10)


def test_the_cap_is_announced_and_a_new_run_lifts_it(cloud, hosted):
    box, mnt = hosted("timeout=6", "keepalive=always", "cache_timeout=0", seconds=6)
    cloud.cap = box.end - box.started + 1
    warning = wait_until(lambda: mnt.status()["sandbox"]["warning"], "the warning")
    assert box.state == "running" and "limit on one run" in warning
    assert "limit on one run" in mnt.ctl("status").stdout and "limit on one run" in mnt.log()

    order(mnt, "pause")
    order(mnt, "resume")
    assert mnt.status()["sandbox"]["warning"] is None


@pytest.mark.also_dormice
def test_state_pauses_resumes_and_kills(hosted, guest):
    box, mnt = hosted("cache_timeout=0")
    work = mnt.at(guest)
    (work / "a").write_text("hello")
    for word, expected, error in [
        ("pause", "paused", errno.EHOSTDOWN),
        ("Pause \r", "paused", errno.EHOSTDOWN),
        ("resume", "running", None),
        ("kill", "gone", errno.ENODEV),
    ]:
        order(mnt, word)
        assert (state(mnt), box.state, error_of(work)) == (expected, expected, error)
    assert guest.read("a") == b"hello"
    assert error_of_order(mnt, "resume") == errno.ENODEV
    assert error_of_order(mnt, "stop") == errno.EINVAL


def test_a_pause_that_is_refused_leaves_the_mount_working(cloud, hosted, guest):
    box, mnt = hosted("cache_timeout=0")
    cloud.inject("POST", ".*/pause", Reply(500, {"message": "no snapshot"}))
    assert error_of_order(mnt, "pause") == errno.EIO
    assert error_of(mnt.at(guest)) is None


def test_another_clients_pause_is_told_from_a_kill(hosted, guest):
    box, mnt = hosted("cache_timeout=0")
    work = mnt.at(guest)
    box.pause()
    assert error_of(work) == errno.EHOSTDOWN
    guest.write("new", "")
    box.resume()
    wait_until(lambda: error_of(work) is None, "the mount to carry on")
    assert os.listdir(work) == ["new"]
    box.kill()
    assert error_of(work) == errno.ENODEV


def test_nothing_wakes_a_sandbox_that_has_auto_resume(cloud, hosted, guest):
    if cloud.dormice:
        pytest.skip("Dormice has no auto-resume")
    box, mnt = hosted("timeout=2", "keepalive=always", auto_resume=True)
    job = start_command(mnt, guest.name, "echo up; sleep 30")
    wait_until(lambda: (job / "stdout").read_text(), "the command")
    box.pause()
    wait_until(lambda: mnt.status()["sandbox"]["state"] == "paused", "e2bfs to notice")
    time.sleep(1.5)
    assert error_of(mnt.at(guest)) == errno.EHOSTDOWN
    mnt.unmount()
    assert (box.state, box.resumes) == ("paused", 0)


def test_a_request_may_be_retried_just_as_the_guard_against_waking_is_set(
    cloud, private_server, link, mount, environment, tmp_path
):
    server = private_server()
    crashed = mount(server=server)
    (crashed.path / "home/f").write_text("content")
    crashed.kill()  # The next mount's fourth request sweeps up after it.
    wire = link(server)
    wire.inject("cut", skip=3)
    box = cloud.add(auto_resume=True, server=Server(wire.url, server.token))
    preempting = preempting_in("link_set_guard", environment, tmp_path)
    with ThreadPoolExecutor() as pool:
        mounting = pool.submit(mount, source=box.id, env=cloud.env | preempting)
        wait_until(lambda: wire.counters().injected or mounting.done(), "the sweep")
        wire.down()
    mnt = mounting.result()
    assert "preempted" in mnt.log() and wire.counters().injected
    wire.heal()
    assert (mnt.path / "home/f").read_text() == "content"


@pytest.mark.also_dormice
def test_six_pauses_lose_no_output(hosted, private_server):
    server = private_server()
    box, mnt = hosted(server=server, exclusive=True)
    script = "until [[ -e ~/stop ]]; do echo $((++n)); sleep 0.01; done; echo $n >&2; exit 3"
    job = start_command(mnt, "count", script)

    for turn in range(6):
        size = (job / "stdout").stat().st_size
        wait_until(lambda: (job / "stdout").stat().st_size > size, "more output")
        if turn % 2:
            box.pause()
            wait_until(lambda: mnt.status()["sandbox"]["state"] == "paused", "e2bfs to notice")
            box.resume()
        else:
            order(mnt, "pause")
            assert (job / "status").read_text() == "running\n"
            order(mnt, "resume")

    (server.home / "stop").touch()
    assert (job / "wait").read_text() == "3\n"
    last = int((job / "stderr").read_text())
    assert (job / "stdout").read_text() == "".join(f"{n + 1}\n" for n in range(last))
    assert box.resumes == 6
