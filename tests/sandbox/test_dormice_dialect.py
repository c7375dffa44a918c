"""The restrictions of --dialect dormice."""

import base64
import gzip
import json

import pytest

from harness import Server, wait_until
from wire import Stream, call, connect, fetch, start, upload


@pytest.fixture(scope="module")
def arguments():
    return "--dialect", "dormice"


def test_routes(sandbox):
    assert sandbox.url.endswith("/e2b/envd")
    assert fetch(sandbox, "GET", "/health")[0] == 204
    assert fetch(Server(sandbox.url.removesuffix("/e2b/envd"), ""), "GET", "/health")[0] == 404
    assert fetch(sandbox, "POST", "/files/compose")[0] == 404
    assert fetch(sandbox, "POST", "/execute", {"E2b-Sandbox-Port": 49999})[0] == 404
    assert fetch(sandbox, "POST", "/process.Process/StreamInput")[0] == 501
    binary = {"Content-Type": "application/proto"}
    assert fetch(sandbox, "POST", "/process.Process/List", binary)[0] == 415


def test_downloads(sandbox, inside):
    def get(name, **headers):
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        return fetch(sandbox, "GET", f"/files?path={inside.path(name)}", headers)

    inside.sh("printf abc >f; : >empty; ln -s f link; : >closed; chmod 0 closed")
    assert get("empty", Range="bytes=0-9")[0] == 416
    assert get("f", Range="bytes=1-1", If_Range="Thu, 02 Jan 2020 03:04:04 GMT") == (206, b"b")
    assert get("f", Accept_Encoding="gzip") == (200, b"abc")
    assert get("gone/../f") == (200, b"abc")
    assert get("link")[0] == 400
    assert get("closed")[0] == 500
    assert json.loads(get("gone")[1])["code"] == "not_found"
    assert inside.sh("id -un") == "user\n"


def test_uploads(sandbox, inside):
    inside.sh("mkfifo pipe; mkdir -m 555 closed")
    assert upload(sandbox, inside.path("pipe"), b"x")[0] == 400
    assert upload(sandbox, inside.path("closed/f"), b"x")[0] == 500
    form = f'--B\r\nContent-Disposition: form-data; name="file"; filename="{inside.dir}/part"'
    multipart = {"Content-Type": "multipart/form-data; boundary=B"}
    fetch(sandbox, "POST", "/files?path=query", multipart, f"{form}\r\n\r\n1\r\n--B--".encode())
    assert inside.stat("part", "%U %s") == "user 1"


def test_descriptors_are_links(sandbox, inside):
    stream = start(sandbox, f"cd {inside.dir}; echo x >f; exec 3<f; echo $$; read", stdin=True)
    descriptors = f"/proc/{int(next(stream.output()))}/fd"
    assert fetch(sandbox, "GET", f"/files?path={descriptors}/3")[0] == 400
    assert upload(sandbox, f"{descriptors}/0", b"x")[0] == 400
    call(sandbox, "CloseStdin", process={"pid": stream.pid})
    stream.finish()


def test_uploads_may_be_compressed(sandbox, inside):
    packed = gzip.compress(b"x")
    assert upload(sandbox, inside.path("f"), packed, {"Content-Encoding": "gzip"})[0] == 200
    assert inside.read("f") == b"x"


def test_file_calls(sandbox, inside):
    inside.sh("touch f; ln -s f link")
    _, link = call(sandbox, "Stat", path=inside.path("link"))
    assert {"type", "symlinkTarget"}.isdisjoint(link["entry"])
    assert call(sandbox, "Remove", path=inside.path("gone"))[0] == 404
    assert call(sandbox, "Move", source=inside.path("f"), destination=inside.path("a/b"))[0] == 500


@pytest.mark.parametrize("words", [["/bin/sh", "-c", ":"], ["/bin/bash", "-c", ":", "extra"]])
def test_only_bash_with_one_string_runs(sandbox, words):
    with Stream(sandbox, "Start", {"process": {"cmd": words[0], "args": words[1:]}}) as stream:
        assert stream.error["code"] == "invalid_argument"


def test_pids_are_counters_and_are_forgotten(sandbox):
    first = start(sandbox, "cat; echo $$")
    assert int(first.finish()) != first.pid >= 1000
    with start(sandbox, ":") as second, connect(sandbox, pid=first.pid) as late:
        assert second.pid == first.pid + 1
        assert late.error["code"] == "not_found"


def test_tags_deadlines_and_signals(sandbox, inside):
    stream = start(sandbox, "sleep 30 & echo $!; wait", {"Connect-Timeout-Ms": 1000}, tag="t")
    child = int(stream.finish())
    assert stream.error["code"] == "deadline_exceeded"
    (listed,) = (p for p in call(sandbox, "List")[1]["processes"] if p["pid"] == stream.pid)
    assert "tag" not in listed
    assert call(sandbox, "CloseStdin", process={"tag": "t"})[0] == 400

    again = connect(sandbox, pid=stream.pid)
    call(sandbox, "SendSignal", process={"pid": stream.pid}, signal="SIGNAL_SIGKILL")
    again.finish()
    assert (again.end["exitCode"], again.end["exited"]) == (137, True)
    wait_until(lambda: not inside.exists(f"/proc/{child}"), "the signal to reach the group")


def test_the_limit_on_input(sandbox):
    stream = start(sandbox, "wc -c", stdin=True)
    process = {"pid": stream.pid}
    for size, status in (786000, 200), (790000, 413):
        data = base64.b64encode(bytes(size)).decode()
        assert call(sandbox, "SendInput", process=process, input={"stdin": data})[0] == status
    call(sandbox, "CloseStdin", process=process)
    assert stream.finish() == b"786000\n"
