"""What a program that lives in the sandbox relies on. This file follows E2BFS_TEST_URL and
--dialect=envd-0.4, so the same tests show that a real envd agrees."""

import gzip
import json
import os
import random
import select
import time
from email.utils import parsedate_to_datetime

import pytest

from harness import wait_until
from harness.guest import as_form
from wire import Exchange, Stream, call, connect, fetch, start, upload

pytestmark = pytest.mark.also_old_envd

CHUNKED = {"Transfer-Encoding": "chunked"}
GZIP = {"Content-Encoding": "gzip"}
JSON = {"Content-Type": "application/json"}

# Passes its stdout to a detached process and leaves. That one prints once the first has gone.
HAND_OVER = """exec python3 -c '
import os, socket
ours, theirs = socket.socketpair()
if os.fork():
    socket.send_fds(ours, [b"x"], [1])
    os._exit(0)
ours.close(); os.setsid(); os.close(1); os.close(2)
(fd,) = socket.recv_fds(theirs, 1, 1)[1]
theirs.recv(1)
os.write(fd, b"late")'"""


@pytest.fixture(autouse=True)
def some_envd(mode):
    if mode.dormice or mode.busybox:
        pytest.skip("these are envd's ways, shown with GNU's tools")


def begin_post(server, path, content, headers=()):
    body, form = as_form(content)
    return Exchange(server, "POST", f"/files?path={path}", {**form, **dict(headers)}, body)


def post(server, path, content, headers=()):
    with begin_post(server, path, content, headers) as exchange:
        return exchange.reply.status, exchange.reply.read()


def get(server, path, headers=()):
    return fetch(server, "GET", f"/files?path={path}", headers)


@pytest.fixture
def holder(server, guest):
    """holder(script) runs that, and keeps its process alive. It returns the stream."""
    streams = []

    def begin(script):
        streams.append(start(server, f"cd {guest.dir}; {script}; echo ready; exec sleep 99"))
        assert next(streams[-1].output()) == b"ready\n"
        return streams[-1]

    yield begin
    for stream in streams:
        call(server, "SendSignal", process={"pid": stream.pid}, signal="SIGNAL_SIGKILL")
        stream.close()


def test_an_upload_feeds_a_fifo_that_is_held_open(server, guest, holder):
    content = random.Random(1).randbytes(1 << 20)
    holder("mkfifo -m 600 pipe; exec 3<>pipe")
    reader = start(server, f"head -c {len(content)} {guest.dir}/pipe >{guest.dir}/got")
    assert post(server, guest.path("pipe"), content)[0] == 200
    reader.finish()
    assert guest.read("got") == content and guest.stat("pipe", "%F %U %a") == "fifo user 600"


def test_an_upload_to_a_fifo_with_no_reader(server, guest, mode):
    guest.sh("mkfifo pipe; chmod 4600 pipe")
    with begin_post(server, guest.path("pipe"), b"stale") as exchange:
        if mode.old_envd:
            assert exchange.reply.status == 200
            return
        wait_until(lambda: guest.stat("pipe", "%a") == "600", "the chown before the open")
        assert select.select([exchange.socket], [], [], 0.2)[0] == []
    assert guest.sh("cat pipe") == "stale"


def test_an_upload_to_a_fifo_whose_reader_leaves(server, guest, mode):
    guest.sh("mkfifo pipe")
    reader = start(server, f"head -c 1 {guest.dir}/pipe")
    with begin_post(server, guest.path("pipe"), bytes(100_000)) as exchange:
        assert reader.finish() == b"\0"
        if mode.old_envd:  # It is a reader itself, so it waits for room.
            assert select.select([exchange.socket], [], [], 0.2)[0] == []
            assert guest.sh("wc -c <pipe") == "99999\n"
            assert exchange.reply.status == 200
        else:
            assert exchange.reply.status == 500
            assert exchange.json()["message"].endswith("broken pipe")


def test_a_download_through_a_descriptor_outlives_the_name(server, holder):
    pid = holder("printf 0123456789 >f; exec 3<f; rm f").pid
    assert get(server, f"/proc/{pid}/fd/3") == (200, b"0123456789")
    assert get(server, f"/proc/{pid}/fd/3", {"Range": "bytes=2-4"}) == (206, b"234")
    assert get(server, f"/proc/{pid}/fd/4")[0] == 404


def test_a_download_from_a_fifo_fails_and_loses_bytes(server, guest, holder):
    holder("mkfifo pipe; exec 3<>pipe; printf %512skept >&3")
    assert get(server, guest.path("pipe")) == (500, b"seeker can't seek\n")
    assert guest.sh("head -c 4 pipe") == "kept"


def test_an_upload_through_a_descriptor(server, guest, holder, mode):
    path = f"/proc/{holder('echo old content >f; exec 3<f; mv f moved').pid}/fd/"
    assert post(server, path + "3", b"sized")[0] == (507 if mode.old_envd else 200)
    assert post(server, path + "3", b"new", CHUNKED)[0] == 200
    assert guest.read("moved") == b"new"
    assert post(server, path + "4", b"new", CHUNKED)[0] == 500


def test_an_upload_to_a_commands_input(server):
    stream = start(server, "echo; head -c 6")
    next(stream.output())
    for half in (b"one", b"two"):
        assert post(server, f"/proc/{stream.pid}/fd/0", half, CHUNKED)[0] == 200
    assert stream.finish() == b"onetwo"
    assert post(server, f"/proc/{stream.pid}/fd/0", b"x", CHUNKED)[0] == 500


def test_a_commands_output_cannot_be_opened(guest, holder):
    for path in ("/dev/stdout", f"/proc/{holder(':').pid}/fd/1"):
        assert b"Permission denied" in guest.run(f"echo >{path}", check=False).stderr


def test_a_commands_output_can_be_handed_over(server):
    stream = start(server, HAND_OVER)
    assert stream.finish() == b"late" and stream.end["status"] == "exit status 0"


def test_shared_memory_takes_uploads_and_runs_programs(server, guest):
    directory = f"/dev/shm/{guest.name}"
    assert guest.sh("stat -c %a /dev/shm; stat -fc %T /dev/shm") == "1777\ntmpfs\n"
    assert post(server, f"{directory}/f", b"#!/bin/sh\necho ran")[0] == 200
    script = f"cd {directory}; stat -c '%U %a' . f; chmod +x f; ./f; rm -r {directory}"
    assert guest.sh(script) == "user 755\nuser 644\nran\n"


def test_raw_and_compressed_uploads(server, guest, mode):
    path = guest.path("f")
    body, form = as_form(b"in a form")
    statuses = [
        upload(server, path + "1", b"raw")[0],
        upload(server, path + "2", gzip.compress(b"raw"), GZIP)[0],
        fetch(server, "POST", f"/files?path={path}3", {**form, **GZIP}, gzip.compress(body))[0],
    ]
    if mode.old_envd:
        assert statuses == [500] * 3 and guest.listdir() == []
    else:
        assert statuses == [200] * 3 and guest.sh("cat f?") == "rawrawin a form"


@pytest.mark.parametrize(
    "body, status, left",
    [
        (b"", 400, b"old"),
        (b"this is not gzip", 400, b"old"),
        (gzip.compress(b"new")[:5], 400, b"old"),
        (gzip.compress(b"new")[:10] + b"\xff" * 9, 500, b""),
        (gzip.compress(b"new")[:-4], 500, b"new"),
        (gzip.compress(b"new")[:-8] + bytes(8), 500, b"new"),
    ],
    ids=["empty", "plain", "short header", "corrupt", "short", "checksum"],
)
def test_a_bad_compressed_upload(server, guest, mode, body, status, left):
    guest.write("f", "old")
    expected = (500, b"old") if mode.old_envd else (status, left)
    assert (upload(server, guest.path("f"), body, GZIP)[0], guest.read("f")) == expected


def test_a_downloads_encoding_and_date(server, guest, mode):
    guest.sh("echo text >f; touch -d @1000000 f")
    route = f"/files?path={guest.path('f')}"
    with Exchange(server, "GET", route, {"Accept-Encoding": "gzip"}) as exchange:
        assert exchange.reply.headers["Content-Encoding"] == (None if mode.old_envd else "gzip")
    began = int(time.time()) - 1
    with Exchange(server, "GET", route) as exchange:
        date = parsedate_to_datetime(exchange.reply.headers["Last-Modified"]).timestamp()
    assert date >= began if mode.old_envd else date == 1000000


@pytest.mark.parametrize("route", ["/process.Process/CloseStdin", "/files/compose"])
def test_newer_routes(server, mode, route):
    body = json.dumps({"process": {"pid": 1}}).encode()
    absent = fetch(server, "POST", route, JSON, body) == (404, b"404 page not found\n")
    assert absent == mode.old_envd


def test_an_ended_command(server, mode):
    stream = start(server, "exit 3")
    stream.finish()
    wait_until(lambda: f'"pid": {stream.pid}' not in json.dumps(call(server, "List")[1]))
    late = connect(server, pid=stream.pid)
    late.finish()
    assert late.error["code"] == "not_found" if mode.old_envd else late.end["exitCode"] == 3


def test_a_killed_command_ends_though_its_subscriber_stalls(server, guest):
    script = "while head -c 1M /dev/zero; do echo >>sent; done"
    guest.sh("touch sent")
    with start(server, f"cd {guest.dir}; {script}") as stream:
        guest.sh("until [[ -s sent && $a == $(wc <sent) ]]; do a=$(wc <sent); sleep .3; done")
        call(server, "SendSignal", process={"pid": stream.pid}, signal="SIGNAL_SIGKILL")
        wait_until(lambda: not guest.exists(f"/proc/{stream.pid}"), "it to be reaped")


def test_shared_places_are_roots_and_no_input_is_read_only(guest):
    assert guest.run("echo >&0", check=False).returncode == 1
    if os.geteuid() == 0:
        assert guest.sh("stat -c %U /tmp /var/tmp /dev/shm") == "root\n" * 3


def test_a_missing_program(server, mode):
    stream = Stream(server, "Start", {"process": {"cmd": "/gone", "args": ["a"]}})
    stream.finish()
    if mode.old_envd:
        message = "error starting process '/gone a': fork/exec /gone: no such file or directory"
        assert stream.error == {"code": "invalid_argument", "message": message}
    else:
        assert stream.end["exitCode"] == 127


def test_metadata_and_dangling_links(server, guest, mode):
    guest.sh("ln -s gone link")
    assert post(server, guest.path("f"), b"", {"X-Metadata-Key": "value"})[0] == 200
    file, link = call(server, "ListDir", path=guest.dir)[1]["entries"]
    shown = (file.get("metadata"), link.get("symlinkTarget"), link.get("mode"))
    if mode.old_envd:
        assert shown == (None, None, 0o777)
    else:
        assert shown == ({"key": "value"}, guest.path("link"), None)
