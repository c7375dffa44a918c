"""Answers of E2B's servers that are slow, mistaken, or not what they seem."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.account import error_of, error_of_order, order, start_command, state
from harness.cloud import THROTTLED
from harness.hosted import LOOKUP_FAILED, ROUTING_FAILED
from harness.jobs import Job
from harness.web import Refusal, Reply

# With outage=1, a request that is no pause or resume is given up after two silent seconds.
SLOW = 3
RESUMED = Refusal(409, "Sandbox was resumed while it was being paused, please retry").reply


def start_waiting_command(mnt, guest):
    """A job starts just after the close of its cmd, which a pause could overtake."""
    script = f"echo up; until [[ -e {guest.dir}/stop ]]; do sleep 0.1; done"
    job = start_command(mnt, guest.name, script)
    wait_until(lambda: (job / "stdout").read_text(), "the command")
    return job


def test_a_slow_pause_is_not_hung_up_on(cloud, hosted):
    box, mnt = hosted("outage=1")
    cloud.pause_seconds = SLOW
    order(mnt, "pause")
    assert (box.state, state(mnt)) == ("paused", "paused")
    assert len(cloud.seen("POST", ".*/pause")) == 1


def test_a_slow_resume_is_not_hung_up_on(cloud, mount):
    box = cloud.add(state="paused")
    cloud.resume_seconds = SLOW
    assert state(mount("outage=1", source=box.id, env=cloud.env)) == "running"
    assert box.resumes == 1


def test_a_slow_first_answer_still_mounts(cloud, mount):
    box = cloud.add()
    cloud.answer_seconds = [4]
    assert state(mount(source=box.id, env=cloud.env)) == "running"


def test_one_404_is_no_reason_not_to_mount(cloud, mount):
    box = cloud.add()
    cloud.inject("GET", f"/sandboxes/{box.id}", Refusal(404, "sandbox not found").reply)
    assert state(mount(source=box.id, env=cloud.env)) == "running"


@pytest.mark.parametrize("paused_before", [False, True], ids=["404", "old-pause"])
def test_a_failing_store_ends_no_work(paused_before, cloud, hosted, guest):
    box, mnt = hosted("timeout=600", "cache_timeout=0", seconds=600)
    box.last_pause = (box.started - 900, box.started - 600) if paused_before else None
    job = start_waiting_command(mnt, guest)

    cloud.store_is_down = True
    for _ in range(3):
        state(mnt)
        assert error_of(mnt.at(guest)) is None
    box.end = time.time() + 60
    cloud.store_is_down = False
    if paused_before:
        state(mnt)  # e2bfs has not believed the store, so it is in no hurry to ask again.

    wait_until(lambda: box.end > time.time() + 500, "the extension")
    guest.write("stop", "")
    assert (job / "wait").read_text() == "0\n"


def test_one_404_for_an_order_ends_no_work_and_is_no_success(cloud, hosted, guest):
    box, mnt = hosted()
    job = start_waiting_command(mnt, guest)
    unknown = Refusal(404, "sandbox not found").reply

    cloud.inject("POST", ".*/pause", unknown)
    order(mnt, "pause")
    assert box.state == "paused"
    cloud.inject("POST", ".*/connect", unknown, count=2)  # One for each generation's route.
    order(mnt, "resume")
    guest.write("stop", "")
    assert (job / "wait").read_text() == "0\n"
    cloud.inject("DELETE", ".*", unknown)
    order(mnt, "kill")
    assert box.state == "gone"


def test_a_sandbox_that_was_taken_for_gone_comes_back(cloud, hosted, guest):
    box, mnt = hosted("cache_timeout=0")
    cloud.store_is_down = True
    box.refusals = [LOOKUP_FAILED] * 1000
    assert error_of(mnt.at(guest)) == errno.ENODEV
    box.refusals.clear()
    cloud.store_is_down = False
    wait_until(lambda: error_of(mnt.at(guest)) is None, "the mount to carry on")


@pytest.mark.parametrize("reply", [LOOKUP_FAILED, ROUTING_FAILED], ids=["502", "500"])
def test_a_cell_that_the_proxy_turned_away_runs_once(reply, hosted, guest, mode):
    if mode.external or mode.dormice or mode.busybox:
        pytest.skip("this server has no code interpreter")
    box, mnt = hosted()
    cell = Job(mnt.path / "code", "cell")
    box.refusals_port, box.refusals = "49999", [reply] * 2
    assert cell.run(f"open('{guest.dir}/runs', 'a').write('x'); print('ran')") == b"ran\n"
    assert guest.read("runs") == b"x" and not box.refusals


def test_a_502_of_unknown_origin_is_not_called_a_missing_interpreter(hosted):
    box, mnt = hosted()
    box.refusals_port, box.refusals = "49999", [Reply(502, b"<html>Bad Gateway")] * 2
    assert "end is unknown" in Job(mnt.path / "code", "cell").failure("anything")
    assert len(box.refusals) == 1


def test_the_proxys_500_is_waited_out(hosted, guest, settle):
    box, mnt = hosted("cache_timeout=0")
    content = bytes(range(256)) * 20_000
    guest.write("down", content)
    work = mnt.at(guest)
    with open(work / "down", "rb") as file:
        box.refusals = [ROUTING_FAILED] * 3
        assert file.read() == content
    box.refusals = [ROUTING_FAILED] * 3
    (work / "up").write_bytes(content)
    settle()
    assert guest.read("up") == content and not box.refusals


@pytest.mark.parametrize(
    "reply", [THROTTLED, Refusal(500, "Error getting sandbox").reply], ids=["429", "500"]
)
def test_a_mount_waits_out_the_apis_hiccups(reply, cloud, mount):
    box = cloud.add(state="paused")
    cloud.inject("GET", ".*", reply, count=2)
    cloud.inject("POST", ".*", reply, count=2)
    assert state(mount(source=box.id, env=cloud.env)) == "running"


def test_the_balancers_429_is_no_quota(cloud, mount):
    cloud.inject("POST", ".*", THROTTLED, count=2)
    mnt = mount(source="new", env=cloud.env)
    assert list(cloud.sandboxes) == [mnt.status()["sandbox"]["id"]]


def test_a_pause_that_was_overtaken_is_asked_for_again(cloud, hosted):
    box, mnt = hosted()
    cloud.inject("POST", ".*/pause", RESUMED, count=2)
    order(mnt, "pause")
    assert box.state == "paused"


def test_a_pause_that_met_a_kill_is_not_reported_done(cloud, hosted):
    box, mnt = hosted()
    cloud.inject("POST", ".*/pause", Refusal(409, "cannot be paused while 'killing'").reply)
    box.kill()
    assert error_of_order(mnt, "pause") == errno.ENODEV


def test_one_sandboxs_limit_on_pauses_delays_no_other(cloud, mount):
    limited, other = cloud.add(), cloud.add()
    fleet = mount(source="account", env=cloud.env).path / "sandboxes"
    limited.pause_barred_until = time.time() + 4
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit((fleet / limited.id / "state").write_text, "pause")
        wait_until(lambda: any(r.status == 429 for r in cloud.requests), "the refusal")
        time.sleep(0.2)
        (fleet / other.id / "state").write_text("pause")
        assert time.time() < limited.pause_barred_until
        waiting.result()
    assert (limited.state, other.state) == ("paused", "paused")
