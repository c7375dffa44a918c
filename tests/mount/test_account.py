"""The sources SANDBOX_ID and new: finding the account, its API's ways, and bad input."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import E2BFS, REPO, is_mounted, run
from harness.mounts import detach, require_fuse
from harness.web import Reply

CREATE = "(/v2)?/sandboxes"
SDK = json.loads((REPO / "tests/data/sdk-requests.json").read_text())


@pytest.fixture
def e2bfs(cloud, environment, tmp_path):
    """Runs e2bfs as a user does, in the background. e2bfs.point is the mount point."""
    require_fuse()

    def start(*arguments, cloud=cloud, input="", **variables):
        env = {**environment, **cloud.env, **variables}
        command = [E2BFS, "-o", f"log={tmp_path}/log", *arguments, point]
        return run(*command, env=env, input=input, check=False)

    start.point = point = tmp_path / "mnt"
    point.mkdir()
    yield start
    detach(point)


@pytest.fixture
def refusal(e2bfs):
    """Runs an e2bfs that must fail, and returns its one sentence."""

    def attempt(*arguments, code=1, **options):
        done = e2bfs(*arguments, **options)
        assert done.returncode == code and not done.stdout and not is_mounted(e2bfs.point), done
        assert re.fullmatch(r"e2bfs: [^\n]+\n", done.stderr), done.stderr
        assert "e2b_" not in done.stderr
        return done.stderr

    return attempt


@pytest.mark.parametrize("generation", ["current", "older", "dormice"])
def test_an_id_resumes_its_sandbox(generation, clouds, mount, guest):
    cloud = clouds(generation)
    box = cloud.add(state="paused")
    guest.write("a", "hello")
    mnt = mount(source=box.id, env=cloud.env)
    assert (mnt.at(guest) / "a").read_text() == "hello"
    assert box.resumes == 1
    assert mnt.status()["sandbox"]["id"] == box.id
    mnt.unmount()
    assert box.state == "running"


@pytest.mark.parametrize("generation", ["current", "older", "dormice"])
def test_new_prints_the_id_of_a_sandbox_that_pauses_at_its_end(generation, clouds, e2bfs):
    cloud = clouds(generation)
    cloud.templates["mine:v1"] = "0.4.0"
    done = e2bfs("new:mine:v1", cloud=cloud)
    (box,) = cloud.sandboxes.values()
    assert (done.returncode, done.stdout) == (0, box.id + "\n"), done
    assert box.template == "mine:v1" and box.auto_pause and box.token
    assert box.end - box.started == pytest.approx(300, abs=20)
    assert (e2bfs.point / "files/usr").is_dir()


@pytest.mark.parametrize("source", ["new", "paused"])
@pytest.mark.parametrize("cap, granted", [(86400, 43200), (3600, 3600)])
def test_a_long_timeout_is_granted_or_refused_at_once(source, cap, granted, clouds, e2bfs):
    cloud = clouds("current")
    cloud.cap = cap
    source = source if source == "new" else cloud.add(state="paused").id
    done = e2bfs("-o", "timeout=43200,keepalive=never", source, cloud=cloud)
    (box,) = cloud.sandboxes.values()
    assert done.returncode == 0, done
    assert box.end - box.started == pytest.approx(granted, abs=60)
    assert ("does not allow -o timeout=43200" in done.stderr) == (granted < 43200)


@pytest.mark.parametrize(
    "generation, reply, after",
    [
        ("current", None, True),
        ("older", None, True),
        ("dormice", Reply(504), True),
        ("older", Reply(503, {"message": "busy"}), True),
        ("older", Reply(503, {"message": "busy"}), False),
        ("current", Reply(429, headers={"Retry-After": "1"}), False),
    ],
)
def test_a_retried_create_makes_one_sandbox(generation, reply, after, clouds, mount):
    cloud = clouds(generation)
    cloud.inject("POST", "/v2" * (generation == "current") + "/sandboxes", reply, after)
    mnt = mount(source="new", env=cloud.env)
    assert list(cloud.sandboxes) == [mnt.status()["sandbox"]["id"]]


def test_the_options_of_new_make_a_fleet_that_can_be_mounted(clouds, mount):
    cloud = clouds("current")
    cloud.add(metadata={"app": "other"})
    options = ["metadata=app=demo", 'metadata="note=a,b=é"', "auto_resume", "private"]
    mnt = mount(*options, source="new", env=cloud.env)
    info = json.loads((mnt.path / "info.json").read_text())
    assert info["metadata"].items() > {"app": "demo", "note": "a,b=é"}.items()
    assert info["private"] and info["auto_resume"] and info["auto_pause"]
    assert os.listdir(mount(source="account:app=demo", env=cloud.env).path / "sandboxes") == [
        info["id"]
    ]


def test_env_file_takes_a_file_as_people_save_it_or_a_pipe(cloud, environment, e2bfs):
    file = Path(environment["HOME"], "my env")
    file.write_bytes("\ufeff# c\r\nexport A=1\r\nB = 'two words'\r\nC=old\r\n".encode())
    options = "env_file=~/my env,env_file=/dev/stdin"
    done = e2bfs("-o", options, "new", input="C=hunter2é")
    assert done.returncode == 0, done
    assert cloud.seen("POST", CREATE)[-1].json["envVars"] == {
        "A": "1",
        "B": "two words",
        "C": "hunter2é",
    }
    for path in (*e2bfs.point.glob("*.json"), e2bfs.point.parent / "log"):
        assert "hunter2" not in path.read_text()


def test_a_bad_option_of_new_costs_nothing(cloud, refusal, tmp_path):
    files = {"bad": b"A=1\nhunter2", "latin": b"A=hunter2\xe9", "huge": b"#" * (1 << 20) + b"\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for option, words in {
        "metadata": "KEY=VALUE",
        "metadata=demo": "KEY=VALUE",
        "metadata==demo": "KEY=VALUE",
        "metadata=a=\udcff": "UTF-8",
        "metadata=e2bfs-creation=1": "another key",
        "metadata=app=a,metadata=app=b": "key app two values",
        "volume=data": "volume=data:/data",
        "volume=data:relative": "absolute",
        "private=no": "takes no value",
        f"env_file={tmp_path}/none": "No such file",
        f"env_file={tmp_path}": "Is a directory",
        f"env_file={tmp_path}/bad": "line 2",
        f"env_file={tmp_path}/latin": "UTF-8",
        f"env_file={tmp_path}/huge": "over 1 MiB",
    }.items():
        sentence = refusal("-o", option, "new", code=2)
        assert words in sentence and "hunter2" not in sentence
    for source in ("local", "account", "isome"):
        assert "or mount new" in refusal("-o", "no_internet", source)
    assert not cloud.requests
    assert "'none' not found): check -o volume=" in refusal("-o", "volume=none:/v", "new")


@pytest.mark.parametrize("option", ["private", "private_ports"])
def test_a_server_that_ignores_private_gets_no_open_sandbox(option, clouds, refusal):
    cloud = clouds("dormice")
    assert "open to anyone" in refusal("-o", option, "new", cloud=cloud)
    assert [box.state for box in cloud.sandboxes.values()] == ["gone"]


def test_a_lost_create_is_found_whatever_its_metadata(clouds, mount):
    cloud = clouds("dormice")
    cloud.inject("POST", "/sandboxes", Reply(503, {"message": "busy"}), after=True)
    mnt = mount("metadata=a b=c&d", source="new", env=cloud.env)
    assert list(cloud.sandboxes) == [mnt.status()["sandbox"]["id"]]


def test_a_create_that_may_still_be_running_is_not_repeated(cloud, e2bfs):
    cloud.inject("POST", CREATE, None)
    done = e2bfs("-o", "outage=1", "new")
    assert done.returncode == 1 and not is_mounted(e2bfs.point)
    assert len(cloud.seen("POST", CREATE)) == 1


def test_bad_input_gets_a_sentence(cloud, refusal):
    box = cloud.add()
    assert "E2B_API_KEY" in refusal(box.id, E2B_API_KEY="")
    for source in (box.id, "new", "account"):
        assert "API key in E2B_API_KEY" in refusal(source, E2B_API_KEY="e2b_0bad")
        assert "E2B_API_URL" in refusal(source, E2B_API_URL=cloud.url + "/wrong")
    assert "no sandbox inone" in refusal("inone")
    assert "not a sandbox's ID" in refusal(cloud.key)
    assert "no template 'none'" in refusal("new:none")
    assert "account:app=demo" in refusal("account:demo")
    cloud.quota = 1
    assert "quota" in refusal("new")
    assert "quota" in refusal(cloud.add(state="paused").id)
    assert not box.traffic


@pytest.mark.parametrize("option", ["user=nemo", "context=none"])
def test_a_mount_that_fails_leaves_no_sandbox_running(option, cloud, refusal):
    refusal("-o", option, cloud.add(state="paused").id)
    refusal("-o", option, "new")
    assert [box.state for box in cloud.sandboxes.values()] == ["paused", "gone"]


def test_a_server_that_does_not_answer_gets_a_fix(cloud, refusal):
    box = cloud.add(server=None)
    assert "E2B_SANDBOX_URL" in refusal("-o", "outage=0.2", box.id)
    cloud.inject("GET", ".*", None, count=1000)
    assert "E2B_API_URL" in refusal(box.id)


def test_an_old_envd_is_named_and_costs_nothing(cloud, refusal):
    box = cloud.add(envd_version="0.3.2", state="paused")
    assert re.search(r"envd 0\.3\.2.*needs 0\.4\.0", refusal(box.id))
    cloud.templates["old"] = "0.3.9"
    assert "0.4.0" in refusal("new:old")
    assert [box.state for box in cloud.sandboxes.values()] == ["paused", "gone"]


def test_what_the_api_says_is_checked(cloud, refusal):
    assert "malformed domain" in refusal(cloud.add(domain="localhost/x").id)
    assert "malformed envdAccessToken" in refusal(cloud.add(token="a\r\nX: y").id)
    cloud.inject("GET", ".*", Reply(200, b"<html>"))
    assert "E2B_API_URL" in refusal("account")
    cloud.inject("GET", ".*", Reply(503, {"message": cloud.key}, {"Should-Retry": "false"}))
    assert "[key]" in refusal("account")
    assert not cloud.proxy.requests


def test_the_key_may_come_from_the_config_file(cloud, environment, refusal, mount):
    config = Path(environment["HOME"], ".e2b/config.json")
    config.parent.mkdir()
    config.write_text('{"version": 2, ')
    assert str(config) in refusal("account", E2B_API_KEY="")
    config.write_text(json.dumps({"version": 2, "projectApiKey": cloud.key}))
    mnt = mount(source=cloud.add().id, env={**cloud.env, "E2B_API_KEY": None})
    assert (mnt.path / "state").read_text() == "running\n"


def test_secrets_stay_where_they_belong(cloud, mount, guest):
    box = cloud.add(traffic_token="traffic-secret")
    mnt = mount(source=box.id, env=cloud.env, flags=["-d"])
    (mnt.at(guest) / "a").write_text("hello")
    for order in ("pause", "resume"):
        (mnt.path / "state").write_text(order)

    shown = [mnt.log(), json.dumps(mnt.status()), mnt.ctl("status").stdout]
    shown += [(mnt.path / "info.json").read_text(), mnt.ctl("list", "--json").stdout]
    shown += [Path(path).read_text() for path in ("/proc/mounts", f"/proc/{mnt.pid}/cmdline")]
    for secret in (cloud.key, box.token, box.traffic_token):
        assert secret not in "".join(shown)
    assert cloud.proxy.requests and cloud.key not in repr(cloud.proxy.requests)
    assert box.token not in repr(cloud.requests)


def recorded(name, index=0):
    (scenario,) = (scenario for scenario in SDK["scenarios"] if scenario["name"] == name)
    return scenario["exchanges"][index]


def assert_agrees(ours, name, index=0):
    """The same route and headers as the SDK's, and a body of its fields, with their types."""
    theirs = recorded(name, index)["request"]
    assert (ours.method, ours.target) == (theirs["method"], theirs["target"])
    assert ours.headers["x-api-key"] == SDK["common_api_headers"]["x-api-key"]
    assert ours.headers.get("content-type") == theirs["headers"].get("content-type")
    assert ("idempotency-key" in ours.headers) == ("idempotency-key" in theirs["headers"])
    assert isinstance(ours.json, type(theirs.get("body")))
    for key, value in (ours.json or {}).items():
        assert isinstance(value, type(theirs["body"][key]))


def test_requests_agree_with_the_sdk(clouds, mount):
    cloud = clouds("current")
    cloud.key = cloud.env["E2B_API_KEY"] = SDK["common_api_headers"]["x-api-key"]
    box = cloud.add(id="isbx1", token="envd-token", state="paused")
    mnt = mount("timeout=60", source="isbx1", env=cloud.env)
    for order in ("pause", "kill"):
        (mnt.path / "state").write_text(order)

    assert_agrees(cloud.requests[0], "get")
    assert_agrees(cloud.requests[1], "connect-paused")
    assert cloud.requests[1].json == recorded("connect-paused")["request"]["body"]
    assert_agrees(cloud.seen("POST", ".*/pause")[0], "pause")
    assert_agrees(cloud.seen("DELETE", ".*")[0], "kill")
    envd = recorded("connect-running-then-envd", 1)["request"]["headers"]
    for header in ("e2b-sandbox-id", "e2b-sandbox-port", "x-access-token"):
        assert {request.headers[header] for request in box.traffic} == {envd[header]}

    mount(source="new", env=cloud.env)
    (create,) = cloud.seen("POST", CREATE)
    assert_agrees(create, "create-options")
    assert re.fullmatch("[a-z0-9-]{1,255}", create.headers["idempotency-key"])

    for page in (0, 1):
        reply = recorded("list-two-pages", page)["reply"]
        listed = [{**box, "metadata": {"a b": "c&d", "app": "demo"}} for box in reply["body"]]
        cloud.inject("GET", "/v2/sandboxes", Reply(200, listed, reply.get("headers", {})))
    fleet = mount(source="account:a b=c&d,app=demo", env=cloud.env)
    assert fleet.status()["known_sandboxes"] == 2
    for page, request in enumerate(cloud.seen("GET", "/v2/sandboxes")):
        request.target = request.target.replace("limit=100", "limit=1")
        assert_agrees(request, "list-two-pages", page)
