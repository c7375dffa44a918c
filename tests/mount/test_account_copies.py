"""e2bctl snapshot and fork, and the source new:SNAPSHOT."""

import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.account import start_command
from harness.cloud import THROTTLED
from harness.web import Refusal, Reply

COPY = ".*/(snapshots|fork)"
COUNT = "until [[ -e ~/stop ]]; do echo $((++n)) | tee -a ~/count; sleep 0.01; done"
both = pytest.mark.parametrize("command", ["snapshot", "fork"])


@pytest.fixture
def cloud(clouds):
    return clouds("current")


@pytest.fixture
def original(cloud, private_server, tmp_path_factory):
    """A sandbox whose copies are servers of their own, with its home but not its processes."""

    def copy_of(home):
        copy = tmp_path_factory.mktemp("copy") / "home"
        return shutil.copytree(home, copy, symlinks=True)

    def freeze(server):
        frozen = copy_of(server.home)
        return lambda: private_server(home=copy_of(frozen))

    cloud.freeze = freeze
    return cloud.add(server=private_server())


def source_from(command, output):
    return "new:" * (command == "snapshot") + output.strip()


@both
def test_a_copy_has_the_waiting_changes_and_both_go_on(command, cloud, original, mount, e2bctl):
    first = mount(source=original.id, env=cloud.env, writeback=True)
    job = start_command(first, "count", COUNT)
    wait_until((original.server.home / "count").exists, "the command")
    files = {f"f{number}": os.urandom(50_000) for number in range(20)}
    for name, content in files.items():
        (first.path / "home" / name).write_bytes(content)
    cloud.copy_seconds = 1
    with ThreadPoolExecutor() as pool:
        copying = pool.submit(e2bctl, command)
        wait_until(lambda: cloud.seen("POST", COPY), "the request")
        (first.path / "home/meanwhile").write_text("waits")
        second = mount(source=source_from(command, copying.result()), env=cloud.env)

    assert {name: (second.path / "home" / name).read_bytes() for name in files} == files
    for mnt, text in [(first, "first"), (second, "second")]:
        (mnt.path / "home/f0").write_text(text)
    assert [mnt.ctl("run", "cat f0").stdout for mnt in (first, second)] == ["first", "second"]

    (first.path / "home/stop").touch()
    assert (job / "wait").read_text() == "0\n"
    assert (job / "stdout").read_text() == (original.server.home / "count").read_text()
    assert (original.server.home / "meanwhile").read_text() == "waits"
    assert len(cloud.seen("POST", COPY)) == 1 and first.status()["errors"] == []


@both
def test_a_copy_waits_for_a_change_that_is_held_up(command, cloud, mount, e2bctl, guest):
    box = cloud.add()
    work = mount(source=box.id, env=cloud.env, writeback=True).at(guest)
    arrived = []
    cloud.freeze = lambda server: arrived.append(guest.read("f")) or cloud.backend
    with open(work / "f", "w") as file:
        box.stalled = True
        file.write("late")

    process = e2bctl.start(command, box.id)
    time.sleep(1)
    box.stalled = False
    process.communicate()
    assert (process.returncode, arrived) == (0, [b"late"])


@pytest.mark.parametrize("command", ["snapshot", "fork", "pause"])
def test_nothing_is_saved_without_a_change_that_failed(command, cloud, mount, e2bctl, guest):
    guest.sh("mkdir vanishes")
    box = cloud.add()
    mnt = mount("cache_timeout=60,no_events", source=box.id, env=cloud.env, writeback=True)
    work = mnt.at(guest)
    os.listdir(work / "vanishes")
    guest.sh("rmdir vanishes; touch vanishes")
    (work / "vanishes/f").write_text("lost")
    assert "has not arrived" in e2bctl.refusal(command)
    assert not cloud.seen("POST", COPY) and box.state == "running"


@both
@pytest.mark.parametrize("reply", [None, Reply(500), Reply(502), Reply(503), Reply(201, b"{")])
def test_a_copy_is_never_asked_for_twice(command, reply, cloud, e2bctl):
    box = cloud.add(server=None)
    cloud.inject("POST", COPY, reply, after=True)
    sentence = e2bctl.refusal(command, box.id)
    assert len(cloud.seen("POST", COPY)) == 1

    lister = re.search("may or may not have been made.*see `e2bctl (.*)`", sentence)[1]
    made = [*cloud.snapshots, *cloud.sandboxes][0 if command == "snapshot" else 1]
    assert made in e2bctl(*lister.split())


@both
def test_a_copy_that_was_turned_away_is_asked_for_again(command, cloud, e2bctl):
    box = cloud.add(server=None)
    cloud.inject("POST", COPY, THROTTLED)
    e2bctl(command, box.id)
    assert len(cloud.snapshots) + len(cloud.sandboxes) == 2


@both
@pytest.mark.spare_machine
def test_ctrl_c_does_not_hang_up_on_a_copy(command, cloud, e2bctl):
    box = cloud.add(server=None)
    cloud.copy_seconds = 3
    process = e2bctl.start(command, box.id)
    wait_until(lambda: box.stalled, "the copy to begin")
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0].strip() in {*cloud.snapshots, *cloud.sandboxes}
    assert (process.returncode, box.state) == (-signal.SIGINT, "running")


@both
def test_what_cannot_be_copied_gets_a_sentence(command, cloud, clouds, e2bctl):
    box = cloud.add(state="paused", server=None)
    assert f"e2bctl resume {box.id}" in e2bctl.refusal(command, box.id)
    box.resume()
    cloud.inject("POST", COPY, Refusal(400, "no matching operation was found").reply)
    assert f"has no {command}s" in e2bctl.refusal(command, box.id)

    dormice = clouds("dormice")
    sentence = e2bctl.refusal(command, dormice.add(server=None).id, **dormice.env)
    assert f"has no {command}s" in sentence
    assert "has no snapshots" in e2bctl.refusal("snapshot", "--list", **dormice.env)


def test_snapshots_are_named_and_listed(cloud, e2bctl):
    one, other = cloud.add(server=None), cloud.add(server=None)
    assert e2bctl("snapshot", "--name", "app:v2", one.id) == "team/app:v2\n"
    unnamed = e2bctl("snapshot", other.id)
    assert e2bctl("snapshot", "--list") == "team/app:v2\n" + unnamed
    assert e2bctl("snapshot", "--list", other.id) == unnamed
    assert "Invalid name" in e2bctl.run("snapshot", "--name=a b", one.id, check=False).stderr


@pytest.mark.parametrize("flags, seconds", [([], 300), (["--timeout=7200"], 7200)])
def test_forks_live_long_enough_to_be_used(flags, seconds, cloud, e2bctl):
    cloud.cap = 86400
    ids = e2bctl("fork", "--count=3", *flags, cloud.add(server=None).id).split()
    left = [cloud.sandboxes[name].end - time.time() for name in ids]
    assert left == [pytest.approx(seconds, abs=60)] * 3


def test_forks_that_started_are_printed_though_others_failed(cloud, e2bctl):
    box, _ = cloud.add(server=None), cloud.add(server=None)
    cloud.quota = 4
    done = e2bctl.run("fork", "--count=3", box.id, check=False)
    assert (done.returncode, done.stdout.split()) == (1, list(cloud.sandboxes)[2:])
    assert len(done.stdout.split()) == 2 and "maximum number of concurrent" in done.stderr
