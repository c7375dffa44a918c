"""e2bctl list, pause, resume, kill, metrics and url, with and without a mount, and info.json."""

import errno
import json
import os
import pty
import re
import signal
import time

import pytest

from harness import E2BCTL, REPO, require_program, run, wait_until
from harness.account import error_of, state
from harness.cloud import timestamp
from harness.hosted import LOOKUP_FAILED
from harness.web import Refusal, Reply

NASTY = "\x1b]0;title\x07\x9b2J\x7f\n\té"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
NO_KEY = {"E2B_API_KEY": ""}


def sample(when, percent):
    return {
        "timestamp": timestamp(when),
        "timestampUnix": when,
        "cpuCount": 2,
        "cpuUsedPct": percent,
        "memUsed": 128 << 20,
        "memTotal": 512 << 20,
        "diskUsed": 3 << 29,
        "diskTotal": 10 << 30,
    }


def cells(table):
    return [re.split("  +", line) for line in table.splitlines()]


@pytest.mark.also_dormice
def test_list_is_a_table(cloud, e2bctl):
    cloud.clock_skew = 5000
    old = cloud.add(state="paused", started=time.time() - 3.5 * 86400 - 1800, server=None)
    metadata = {"app": "demo", "e2bfs-creation": "1", "n": "2"}
    new = cloud.add(7350, started=time.time() - 3630, metadata=metadata, alias="mine", server=None)
    table = e2bctl("list")
    assert cells(table) == [
        ["ID", "STATE", "TEMPLATE", "AGE", "LEFT", "METADATA"],
        [new.id, "running", "mine", "1h00m", "2h02m", "app=demo,n=2"],
        [old.id, "paused", "base", "3d12h", "-", "-"],
    ]
    assert len({line.rindex("  ") for line in table.splitlines()}) == 1
    assert [row[0] for row in cells(e2bctl("list", "app=demo", "n=2"))] == ["ID", new.id]
    assert json.loads(e2bctl("list", "app=none", "--json")) == []


def test_list_as_json_has_every_page(cloud, e2bctl):
    for number in range(250):
        box = cloud.add(metadata={"n": str(number)}, server=None)
    box.started, box.end = 1700000000, 4000000000
    listed = json.loads(e2bctl("list", "--json"))
    assert [entry["id"] for entry in listed] == list(reversed(cloud.sandboxes))
    assert listed[0] == {
        "id": box.id,
        "state": "running",
        "template": "base",
        "template_name": None,
        "metadata": {"n": "249"},
        "cpus": 2,
        "memory_mb": 512,
        "disk_mb": 10240,
        "started_at": "2023-11-14T22:13:20Z",
        "ends_at": "2096-10-02T07:06:40Z",
        "paused_at": None,
        "envd_version": "0.6.13",
    }


def test_a_servers_text_is_escaped(cloud, hosted, e2bctl):
    box, mnt = hosted(metadata={NASTY: NASTY}, alias=NASTY)
    table = e2bctl("list")
    assert not CONTROL.search(table) and table.count("\n") == 2 and table.count("é") == 3

    listed, info = e2bctl("list", "--json"), (mnt.path / "info.json").read_text()
    assert not CONTROL.search(listed + info)
    assert json.loads(listed)[0]["metadata"] == json.loads(info)["metadata"] == box.metadata

    for method, command in [("POST", "pause"), ("POST", "snapshot"), ("DELETE", "kill")]:
        cloud.inject(method, ".*", Refusal(403, NASTY).reply)
        assert r"\x1b]0;title" in e2bctl.refusal(command, box.id)
    cloud.inject("GET", "/v2/templates", Reply(200, [{"names": [NASTY]}]), count=2)
    assert not CONTROL.search(e2bctl("templates") + e2bctl("templates", "--json"))
    stray = b'[{"sandboxID": "i1", "metadata": {"a": "\x9b\xff"}}]'
    cloud.inject("GET", "/v2/sandboxes", Reply(200, stray))
    assert json.loads(e2bctl("list", "--json"))[0]["metadata"] == {"a": "\ufffd\ufffd"}


@pytest.mark.also_dormice
def test_orders_need_no_mount_and_no_fuse(cloud, e2bctl):
    assert "fuse" not in run("ldd", E2BCTL).stdout
    no_device = [require_program("bwrap"), "--bind", "/", "/", "--dev", "/dev"]
    box = cloud.add(server=None)
    for command, expected in [
        ("pause", "paused"),
        ("pause", "paused"),
        ("resume", "running"),
        ("kill", "gone"),
    ]:
        assert e2bctl(command, box.id.upper(), wrapper=no_device) == ""
        assert box.state == expected
    assert not box.traffic


def test_orders_by_metadata_touch_no_other(cloud, e2bctl):
    ours = [cloud.add(metadata={"app": "demo"}, server=None) for _ in range(20)]
    other = cloud.add(metadata={"app": "other"}, server=None)
    e2bctl("pause", "app=demo")
    assert {box.state for box in ours} == {"paused"}

    unfiltered = [{"sandboxID": box.id, "metadata": box.metadata} for box in (other, *ours)]
    cloud.inject("GET", "/v2/sandboxes", Reply(200, unfiltered))
    e2bctl("kill", "app=demo")
    assert ({box.state for box in ours}, other.state) == ({"gone"}, "running")


def test_list_shows_what_an_order_takes(cloud, mount, e2bctl):
    boxes = [cloud.add(metadata=m, server=None) for m in ({}, {"owner": "me"}, {"owner": ""})]
    chosen = [boxes[-1].id]
    assert [row[0] for row in cells(e2bctl("list", "owner="))[1:]] == chosen
    assert [entry["id"] for entry in json.loads(e2bctl("list", "--json", "owner="))] == chosen
    assert os.listdir(mount(source="account:owner=", env=cloud.env).path / "sandboxes") == chosen
    e2bctl("pause", "owner=")
    assert [box.id for box in boxes if box.state == "paused"] == chosen


def test_two_values_for_one_key_are_refused(cloud, e2bctl):
    a, b = (cloud.add(metadata={"app": name}, server=None) for name in "ab")
    for command, code in [("kill", 1), ("pause", 1), ("list", 2)]:
        sentence = e2bctl.refusal(command, "app=a", "n=1", "app=b", code=code)
        assert "key app is given two values" in sentence and "once for each" in sentence
    assert not cloud.requests
    e2bctl("kill", "app=a", "app=a")
    assert (a.state, b.state) == ("gone", "running")


def test_one_unknown_id_stops_no_other(cloud, e2bctl):
    first, last = cloud.add(server=None), cloud.add(server=None)
    assert "no sandbox inone" in e2bctl.refusal("pause", first.id, "inone", last.id, first.id)
    assert (first.state, last.state) == ("paused", "paused")
    assert len(cloud.seen("POST", ".*/pause")) == 2


@pytest.mark.parametrize("cap, granted", [(86400, 43200), (3600, 3600)])
def test_resume_gives_the_time_asked_for_or_warns(cap, granted, cloud, e2bctl):
    cloud.cap = cap
    box = cloud.add(state="paused", server=None)
    done = e2bctl.run("resume", "--timeout", "43200", box.id)
    assert box.end - time.time() == pytest.approx(granted, abs=60)
    assert ("does not allow 43200" in done.stderr) == (granted < 43200)


@pytest.mark.parametrize(
    "flags, count, typed, asks, expected",
    [
        ([], 2, b"y\n", True, "gone"),
        ([], 2, b"\n", True, "running"),
        ([], 2, b"yellow\n", True, "running"),
        ([], 2, b"\x04", True, "running"),
        (["--yes"], 2, b"", False, "gone"),
        ([], 1, b"", False, "gone"),
    ],
)
def test_kill_asks_on_a_terminal_about_several(flags, count, typed, asks, expected, cloud, e2bctl):
    ids = [cloud.add(server=None).id for _ in range(count)]
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal, "rb") as stdin:
        keys.write(typed)
        done = e2bctl.run("kill", *flags, *ids, stdin=stdin, check=False)
    assert ("[y/N]" in done.stderr and ids[-1] in done.stderr) == asks
    assert {box.state for box in cloud.sandboxes.values()} == {expected}
    assert done.returncode == (expected != "gone")


@pytest.mark.spare_machine
def test_ctrl_c_does_not_hang_up_on_a_pause(cloud, e2bctl):
    box = cloud.add(server=None)
    cloud.pause_seconds = 3
    process = e2bctl.start("pause", box.id)
    wait_until(lambda: box.state == "paused", "the pause to begin")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, box.state) == (-signal.SIGINT, "paused")
    assert [request.status for request in cloud.seen("POST", ".*/pause")] == [204]


@pytest.mark.also_dormice
def test_orders_go_through_the_mount_and_need_no_key_then(hosted, e2bctl, guest):
    box, mnt = hosted("wake", "cache_timeout=0")
    e2bctl("pause", **NO_KEY)
    assert (error_of(mnt.at(guest)), box.state) == (errno.EHOSTDOWN, "paused")
    e2bctl("-m", mnt.path, "resume", **NO_KEY)
    assert error_of(mnt.at(guest)) is None
    e2bctl("pause", box.id, **NO_KEY)
    assert (error_of(mnt.at(guest)), box.state) == (errno.EHOSTDOWN, "paused")
    e2bctl("resume", "--timeout=1000")
    assert error_of(mnt.at(guest)) is None and box.end > time.time() + 900
    e2bctl("kill", **NO_KEY)
    assert (error_of(mnt.at(guest)), box.state) == (errno.ENODEV, "gone")


def test_a_pause_delivers_the_changes_of_every_mount(cloud, mount, e2bctl, guest):
    box = cloud.add()
    alone = mount(source=box.id, env=cloud.env, writeback=True).at(guest)
    fleet = mount(source="account", env=cloud.env, writeback=True).path / "sandboxes" / box.id
    for number, work in enumerate([alone, fleet / "home" / guest.name]):
        for name in range(20):
            (work / f"{number}-{name}").write_bytes(b"x" * 100_000)
    e2bctl("pause", box.id)
    assert (box.state, guest.sh("cat * | wc -c")) == ("paused", "4000000\n")


def test_changes_that_another_clients_pause_strands_are_no_success(cloud, mount, e2bctl, guest):
    box = cloud.add()
    work = mount(source=box.id, env=cloud.env, writeback=True).at(guest)
    with open(work / "f", "w") as file:
        box.refusals = [LOOKUP_FAILED] * 1000
        file.write("stranded")
    box.pause()
    assert "has not arrived" in e2bctl.refusal("pause")


def test_in_a_fleet_the_working_directory_names_the_sandbox(cloud, mount, e2bctl):
    here, other = cloud.add(), cloud.add()
    mnt = mount(source="account", env=cloud.env)
    assert "give an ID" in e2bctl.refusal("kill", cwd=mnt.path / "sandboxes")
    e2bctl("pause", cwd=mnt.path / "sandboxes" / here.id, **NO_KEY)
    assert (here.state, other.state) == ("paused", "running")


def test_a_read_only_mount_is_no_obstacle(cloud, mount, e2bctl):
    box = cloud.add()
    mount("ro", source=box.id, env=cloud.env)
    assert e2bctl.run("pause").stderr == ""
    assert box.state == "paused"


def test_a_read_only_mount_says_why_a_key_is_needed(cloud, hosted, mount, e2bctl):
    box, mnt = hosted("ro")
    for command in ("pause", "resume", "kill"):
        sentence = e2bctl.refusal(command, **NO_KEY)
        assert f"{mnt.path}, which is read-only" in sentence and "set E2B_API_KEY" in sentence
    assert box.state == "running"
    mount(source=box.id, env=cloud.env)
    e2bctl("pause", box.id, **NO_KEY)
    assert box.state == "paused"


@pytest.mark.parametrize("in_fleet", [False, True])
def test_pause_warns_of_a_read_only_mount_that_wakes(in_fleet, cloud, mount, e2bctl):
    box = cloud.add()
    mnt = mount("ro", "wake", source="account" if in_fleet else box.id, env=cloud.env)
    warning = e2bctl.run("pause", cwd=mnt.path / (f"sandboxes/{box.id}" if in_fleet else "")).stderr
    assert warning.count("\n") == 1 and f"next call resumes sandbox {box.id}" in warning
    assert box.state == "paused"
    assert e2bctl.run("kill", box.id).stderr == ""


def test_a_mounts_refusal_comes_with_its_sentence(cloud, hosted, e2bctl):
    hosted()
    e2bctl("pause")
    e2bctl("pause")
    cloud.quota = 0
    for _ in range(2):  # The mount logs it only once.
        assert "at its quota" in e2bctl.refusal("resume")


def test_metrics(cloud, hosted, e2bctl):
    box, _ = hosted(metrics=[sample(1700000000, 1), sample(1700000005, 12.34)])
    assert cells(e2bctl("metrics")) == [
        ["ID", "TIME", "CPU", "MEMORY", "DISK"],
        [
            box.id,
            "2023-11-14T22:13:25Z",
            "12.3% of 2",
            "128.0 MiB of 512.0 MiB",
            "1.5 GiB of 10.0 GiB",
        ],
    ]
    del box.metrics[0]["timestampUnix"]
    first, last = json.loads(e2bctl("metrics", "--all", "--json", box.id))
    assert last["cpu_percent"] == 12.34 and first == {
        "id": box.id,
        "time": "2023-11-14T22:13:20Z",
        "cpus": 2,
        "cpu_percent": 1,
        "memory_used": 128 << 20,
        "memory_total": 512 << 20,
        "disk_used": 3 << 29,
        "disk_total": 10 << 30,
    }

    box.metrics = [None, {"cpuUsedPct": NASTY, "timestampUnix": 1 << 62, "memTotal": NASTY}]
    assert not CONTROL.search(e2bctl("metrics", "--all") + e2bctl("metrics", "--json"))
    box.metrics = []
    assert "no metrics yet" in e2bctl.refusal("metrics")
    cloud.inject("GET", ".*/metrics", Reply(404))
    assert "keeps no metrics" in e2bctl.refusal("metrics")


def test_url_says_who_gets_in(cloud, hosted, e2bctl):
    box, _ = hosted(domain="eu.localhost")
    done = e2bctl.run("url", "3000", **NO_KEY)
    assert done.stdout == f"https://3000-{box.id}.eu.localhost\n" and "anyone" in done.stderr
    box.pause()
    paused = e2bctl.run("url", "3000", **NO_KEY)
    assert paused.stdout == done.stdout and "is paused" in paused.stderr
    box.kill()
    assert "no sandbox" in e2bctl.refusal("url", "3000")

    private = cloud.add(traffic_token="secret", server=None)
    done = e2bctl.run("url", "80", private.id)
    assert done.stdout == f"https://80-{private.id}.localhost\n"
    assert "private" in done.stderr and not re.search("anyone|secret", done.stderr)


def test_info_comes_from_the_api_alone(cloud, mount):
    box = cloud.add(state="paused", auto_resume=True, metadata={"app": "demo"}, alias="mine")
    box.started, box.end = 1700000000, 1700000060
    directory = mount("wake", source="account", env=cloud.env).path / "sandboxes" / box.id
    assert "info.json" in os.listdir(directory)
    assert json.loads((directory / "info.json").read_text()) == {
        "id": box.id,
        "state": "paused",
        "template": "base",
        "template_name": "mine",
        "metadata": {"app": "demo"},
        "cpus": 2,
        "memory_mb": 512,
        "disk_mb": 10240,
        "started_at": "2023-11-14T22:13:20Z",
        "ends_at": None,
        "paused_at": "2023-11-14T22:14:20Z",
        "envd_version": "0.6.13",
        "domain": "localhost",
        "private": False,
        "auto_pause": False,
        "auto_resume": True,
    }
    assert (box.resumes, box.traffic) == (0, [])
    box.kill()
    assert json.loads((directory / "info.json").read_text())["state"] == "gone"


def test_a_sandbox_of_no_account(mnt, e2bctl):
    assert not (mnt.path / "info.json").exists() and "info.json" not in os.listdir(mnt.path)
    for command in ("pause", "kill", "snapshot", "fork", "metrics"):
        assert "not one of an account" in e2bctl.refusal("-m", mnt.path, command)
    assert "e2bctl forward 80" in e2bctl.refusal("-m", mnt.path, "url", "80")
    assert state(mnt) == "running"


def test_bad_input_gets_a_sentence(cloud, e2bctl):
    box = cloud.add(server=None)
    for *command, words in [
        ("list", "--jason", "no option --jason"),
        ("list", "demo", "KEY=VALUE"),
        ("pause", "-a", box.id, "no option -a"),
        ("resume", box.id, "--timeout", "needs a value"),
        ("resume", "--timeout=soon", box.id, "seconds"),
        ("fork", "--count=0", box.id, "from 1 to 100"),
        ("fork", "--count=101", box.id, "from 1 to 100"),
        ("snapshot", "--name=", box.id, "my-app:v2"),
        ("url", "65536", box.id, "from 1 to 65535"),
        ("url", box.id, "from 1 to 65535"),
    ]:
        assert words in e2bctl.refusal(*command, code=2)
    for *command, words in [
        ("kill", "no sandbox mounted"),
        ("kill", "", "not a sandbox's ID"),
        ("kill", box.id, cloud.key, "not a sandbox's ID"),
        ("kill", box.id, "app=demo", "not a sandbox's ID"),
        ("kill", "app=demo", box.id, "only KEY=VALUE"),
        ("kill", "app=demo", "no sandbox has that metadata"),
        ("kill", "inone", "no sandbox inone"),
        ("fork", "inone", "no sandbox inone"),
    ]:
        assert words in e2bctl.refusal(*command)
    for command in (["list"], ["kill", box.id]):
        assert "no API key" in e2bctl.refusal(*command, **NO_KEY)
        assert "does not accept" in e2bctl.refusal(*command, E2B_API_KEY="e2b_0bad")
        assert "E2B_API_URL" in e2bctl.refusal(*command, E2B_API_URL=cloud.url + "/wrong")
    assert {request.method for request in cloud.requests} == {"GET"}


def test_bash_completes_ids(cloud, e2bctl):
    for name in ("iab", "iac", "ix"):
        cloud.add(id=name, server=None)
    script = """source "$1"; COMP_WORDS=(e2bctl kill ia) COMP_CWORD=2
        _e2bctl e2bctl ia kill; echo "${COMPREPLY[@]}" """
    env = {**e2bctl.env, "PATH": f"{E2BCTL.parent}:{e2bctl.env['PATH']}"}
    completion = REPO / "tools/completion/e2bctl.bash"
    assert run("bash", "-c", script, "bash", completion, env=env).stdout == "iac iab\n"
