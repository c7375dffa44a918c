"""What envd does that its recorded exchanges do not show. A client has to cope with all of it."""

import base64
import gzip
import http.client
import random
import time
from contextlib import ExitStack

import pytest

from harness import wait_until
from wire import Exchange, call, connect, fetch, start, upload

BYTES = {"Content-Type": "application/octet-stream"}


def release(sandbox, stream):
    """Lets a command go on that waits in `read`."""
    status, _ = call(sandbox, "SendInput", process={"pid": stream.pid}, input={"stdin": "Cg=="})
    assert status == 200


def running(sandbox):
    return [entry["pid"] for entry in call(sandbox, "List")[1].get("processes", ())]


def test_a_file_is_emptied_when_the_headers_arrive(sandbox, inside):
    inside.write("f", "precious")
    on_disk = sandbox.home / inside.name / "f"
    route = f"/files?path={inside.path('f')}"
    with Exchange(sandbox, "POST", route, {**BYTES, "Content-Length": 5}) as exchange:
        wait_until(lambda: on_disk.read_bytes() == b"")
        exchange.socket.sendall(b"ne")
        wait_until(lambda: on_disk.read_bytes() == b"ne")


def test_an_early_error_is_answered_in_the_middle_of_the_body(sandbox):
    headers = {**BYTES, "Content-Length": 1 << 40}
    with Exchange(sandbox, "POST", "/files?path=/dev/full", headers, bytes(1 << 20)) as exchange:
        assert exchange.reply.status == 507


def test_large_bodies_arrive_whole_in_every_form(sandbox, inside):
    # Full of what nearly is the boundary.
    pieces = [b"\r\n--boundar", b"\r", b"\r\n-", bytes(range(256))]
    content = b"".join(random.Random(1).choices(pieces, k=30000))
    part = b'--boundary\r\nContent-Disposition: form-data; name="%s"; filename="%s"\r\n\r\n%s\r\n'
    directory = inside.dir.encode()
    form = part % (b"note", b"ignored", b"text")
    form += part % (b"file", directory + b'/a; \\"b\\"', content)
    form += part % (b"file", directory + b"/empty", b"") + b"--boundary--\r\n"
    multipart = {"Content-Type": "multipart/form-data; boundary=boundary"}

    assert fetch(sandbox, "POST", "/files", multipart, form)[0] == 200
    packed = gzip.compress(content[:99]) + gzip.compress(content[99:])
    assert upload(sandbox, inside.path("packed"), packed, {"Content-Encoding": "gzip"})[0] == 200
    assert inside.listdir() == ['a; "b"', "empty", "packed"]
    assert [inside.read(name) for name in inside.listdir()] == [content, b"", content]

    assert fetch(sandbox, "POST", "/files", multipart, form[:-20])[0] == 500
    assert upload(sandbox, inside.path("x"), packed[:-4], {"Content-Encoding": "gzip"})[0] == 500


def test_a_query_is_read_as_go_reads_it(sandbox, inside):
    assert upload(sandbox, inside.path("a+b%2Bc"), b"")[0] == 200
    assert upload(sandbox, inside.path("d;e"), b"")[0] == 400
    assert inside.listdir() == ["a b+c"]


@pytest.mark.parametrize(
    "wanted, expected",
    [("7-", (206, b"789")), ("-2", (206, b"89")), ("5-4", (416, b"invalid range\n"))],
)
def test_ranges(sandbox, inside, wanted, expected):
    inside.write("f", "0123456789")
    route = f"/files?path={inside.path('f')}"
    assert fetch(sandbox, "GET", route, {"Range": f"bytes={wanted}"}) == expected


def test_a_file_that_shrinks_gives_a_short_body(sandbox, inside):
    inside.sh("truncate -s 1G f")
    with Exchange(sandbox, "GET", f"/files?path={inside.path('f')}") as exchange:
        assert exchange.reply.length == 1 << 30
        inside.sh(": >f")
        with pytest.raises(http.client.IncompleteRead):
            exchange.reply.read()


def test_output_is_lost_while_nobody_listens(sandbox, inside):
    script = f"read; head -c 1M /dev/zero; sleep .1; touch {inside.dir}/said; read; echo heard"
    with start(sandbox, script) as first:
        pass
    release(sandbox, first)
    wait_until(lambda: inside.exists("said"))
    second = connect(sandbox, pid=first.pid)
    release(sandbox, first)
    assert second.finish().lstrip(b"\0") == b"heard\n"
    assert connect(sandbox, pid=first.pid).finish() == b""


def test_a_subscriber_that_does_not_read_stalls_the_command(sandbox, inside):
    stalled = start(sandbox, f"head -c 64M /dev/zero; touch {inside.dir}/done")
    time.sleep(0.5)
    assert not inside.exists("done")
    stalled.close()
    wait_until(lambda: inside.exists("done"))


def test_the_deadline_kills_a_command_that_is_stalled(sandbox):
    with start(sandbox, "exec yes", {"Connect-Timeout-Ms": 500}) as stalled:
        start(sandbox, f"while [[ -e /proc/{stalled.pid} ]]; do sleep .05; done").finish()
        stalled.finish()
    assert stalled.error["code"] == "deadline_exceeded"


def test_a_signal_reaches_one_process_and_ends_the_wait_for_its_children(sandbox, inside):
    stream = start(sandbox, "sleep 30 & echo $!; wait")
    child = int(next(stream.output()))
    call(sandbox, "SendSignal", process={"pid": stream.pid}, signal="SIGNAL_SIGTERM")
    stream.finish()
    assert stream.end["status"] == "signal: terminated"
    inside.sh(f"kill {child}")


def test_a_tag_is_not_found_behind_another(sandbox):
    streams = [start(sandbox, "read", tag=tag) for tag in ("first", "second")]
    assert call(sandbox, "CloseStdin", process={"tag": "second"})[0] == 404
    for stream in streams:
        release(sandbox, stream)
        stream.finish()


def test_an_argument_must_be_under_128_kib(sandbox):
    assert start(sandbox, "echo ok #".ljust(131071)).finish() == b"ok\n"
    with start(sandbox, "echo ok #".ljust(131072)) as stream:
        assert stream.error["message"].endswith("argument list too long")


def test_hundreds_of_streams_and_their_clients_leaving(sandbox):
    def threads():
        status = fetch(sandbox, "GET", "/files?path=/proc/1/status", {"Accept-Encoding": "gzip"})
        return int(gzip.decompress(status[1]).split(b"Threads:")[1].split()[0])

    with ExitStack() as cleanup:
        first = start(sandbox, "read; echo once; read")
        streams = [cleanup.enter_context(connect(sandbox, pid=first.pid)) for _ in range(300)]
        release(sandbox, first)
        assert {next(stream.output()) for stream in streams} == {b"once\n"}
        assert threads() > 300
    wait_until(lambda: threads() < 30, "the server to notice")
    release(sandbox, first)
    assert first.finish() == b"once\n"
    assert first.pid not in running(sandbox)


def test_input_is_binary_safe(sandbox):
    data = random.Random(2).randbytes(50000)
    stream = start(sandbox, "cat")
    process = {"pid": stream.pid}
    call(sandbox, "SendInput", process=process, input={"stdin": base64.b64encode(data).decode()})
    call(sandbox, "CloseStdin", process=process)
    assert stream.finish() == data


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b'{"path": "\xff"}'])
def test_a_malformed_message(sandbox, body):
    headers = {"Content-Type": "application/json"}
    assert fetch(sandbox, "POST", "/filesystem.Filesystem/Stat", headers, body)[0] == 400


def test_unlike_envd_remove_without_a_path_spares_the_home(sandbox, inside):
    assert call(sandbox, "Remove", path="")[0] == 400
    assert inside.exists(".")
