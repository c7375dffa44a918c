"""code/: cells in the local sandbox, and replies that only a double can give."""

import base64
import json
import os
import random
import shutil
from contextlib import closing
from http.client import HTTPConnection

import pytest
from harness import REPO, free_port, wait_until
from harness.jobs import Job
from harness.web import Reply, WebServer

RECORDED = (REPO / "tests/data/interpreter-lines.ndjson").read_bytes()
END = b'{"type": "end_of_execution"}\n'


@pytest.fixture
def cell(mount, mode):
    """cell(*options) makes a cell in a new mount of a sandbox that has an interpreter."""
    if mode.external or mode.dormice or mode.busybox:
        pytest.skip("this server has no code interpreter")
    return lambda *options: Job(mount(*options).path / "code", "cell")


@pytest.fixture
def double(mount):
    """double(reply) makes a cell whose interpreter gives that Reply, or lets a function answer.
    cell.requests is what it was asked."""
    servers = []

    def start(reply):
        def answer(exchange, request):
            request.body = b"".join(exchange.body_pieces())
            cell.requests.append(request)
            reply(exchange) if callable(reply) else exchange.answer(reply)

        servers.append(WebServer(answer))
        cell = Job(mount(f"code_url={servers[-1].url}").path / "code", "cell")
        cell.requests = []
        return cell

    yield start
    for server in servers:
        server.stop()


def results(cell):
    return {path.name: path.read_bytes() for path in (cell / "results").iterdir()}


def test_a_cell_prints_and_has_results(cell, guest):
    job = cell()
    assert results(job) == {} and job.status == "new"
    source = """\ufeffimport sys\r
class Picture:
    def _repr_png_(self): return bytes(range(256)) * 1000
    def __repr__(self): return 'a picture'
print('é😀'); print('e', file=sys.stderr); display(Picture())
6 * 7"""
    assert job.run(source, context=guest.name) == "é😀\n".encode() and job.stderr == b"e\n"
    picture = bytes(range(256)) * 1000
    assert results(job) == {"1.png": picture, "1.txt": b"a picture", "2.txt": b"42"}

    assert job.run("'again'") == b"" and results(job) == {"1.txt": b"again"}
    shutil.rmtree(job.path)
    assert os.listdir(job.path.parent) == []


def test_contexts_keep_their_variables_apart(cell):
    job = cell()
    job.run("x = 'mine'", context="one\n", language="Python\r\n")
    assert job.start("print(x)", context="two").wait() == 1
    assert job.status == "exited" and job.error.startswith("NameError: name 'x' is not defined\n")
    assert job.run("print(x)", context="one") == b"mine\n"
    assert "runs python, not r" in job.failure("x", language="r")
    assert "language 'cobol'" in job.failure("x", language="cobol", context="")
    assert "not UTF-8" in job.failure(b"'\xe9'", language="")


def test_a_context_outlasts_its_mount_under_its_id(cell, server):
    with closing(HTTPConnection("127.0.0.1", server.port)) as client:
        headers = {"X-Access-Token": server.token, "E2b-Sandbox-Port": "49999"}
        client.request("POST", "/contexts", '{"language": "python"}', headers)
        context = json.load(client.getresponse())["id"]
    cell().run("x = 'kept'", context=context)
    assert cell().run("print(x)", context=context) == b"kept\n"


def test_a_signal_interrupts_a_cell_and_spares_its_variables(cell):
    job = cell()
    job.start("import time; x = 5; print('asleep', flush=True); time.sleep(300)", context="own")
    job.await_output(b"asleep").write(signal="INT\n")
    assert (job.wait(), job.status, job.stdout) == (130, "exited", b"asleep\n")
    assert job.run("print(x)") == b"5\n"


@pytest.mark.also_writeback
def test_a_cell_sees_earlier_changes_and_its_own_show_at_once(cell, guest):
    job = cell("cache_timeout=600,no_events")
    file = job.path.parents[1] / f"files{guest.dir}/file"
    file.write_text("before")
    job.run(f"with open('{guest.dir}/file', 'r+') as f: f.write(' ' + f.read().upper())")
    assert file.read_text() == "before BEFORE"


def test_a_cell_past_log_cache_fails_and_keeps_what_came(cell):
    job = cell("log_cache=1M")
    assert "log_cache" in job.failure("print('x' * 3_000_000)", context="own")
    assert job.stdout == b"x" * (1 << 20)


def test_the_recorded_lines(double, server):
    cell = double(Reply(200, RECORDED))
    assert (cell.start("anything").wait(), cell.status) == (1, "exited")
    assert (cell.stdout.decode(), cell.stderr) == ("hé😀\n", b"e\n")
    files = {"1.txt": b"[1, 2]", "1.json": b"[1, 2]", "2.png": b"hi", "2.gif": b"GIF"}
    assert results(cell) == files
    assert cell.error == "ZeroDivisionError: division by zero\n...\n"

    (request,) = cell.requests
    assert (request.path, request.json) == ("/execute", {"code": "anything", "language": "python"})
    assert request.headers["e2b-sandbox-port"] == "49999"
    assert request.headers["x-access-token"] == server.token


def test_long_lines_with_their_keys_in_another_order(double):
    image, text = random.Random(1).randbytes(2 << 20), 'é"\n\0😀' * 200_000
    lines = [
        {"is_main_result": True, "png": base64.encodebytes(image).decode(), "type": "result"},
        {"timestamp": "now", "text": text, "type": "stderr"},
    ]
    cell = double(Reply(200, "".join(json.dumps(line) + "\n" for line in lines).encode() + END))
    assert cell.run("anything") == b""
    assert cell.stderr.decode() == text and results(cell) == {"1.png": image}


@pytest.mark.parametrize("missing", [0, 1000], ids=["ended early", "cut"])
def test_a_reply_that_breaks_off_fails_and_is_not_run_again(double, missing):
    body = b'{"type": "stdout", "text": "whole\\n"}\n{"type": "stdout", "text": "par'

    def answer(exchange):
        head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body) + missing}\r\n\r\n"
        exchange.wfile.write(head.encode() + body)
        exchange.close_connection = True

    cell = double(answer)
    assert "end is unknown" in cell.failure("anything")
    assert cell.stdout == b"whole\npar" and len(cell.requests) == 1


@pytest.mark.parametrize(
    "reply, cause",
    [
        (Reply(502, {"code": 502, "message": "port is not open"}), "no code interpreter"),
        (Reply(404, b"404 page not found"), "no code interpreter"),
        (Reply(200, b"<html>"), "not JSON"),
    ],
    ids=["502", "404", "html"],
)
def test_a_server_that_is_no_interpreter(double, reply, cause):
    cell = double(reply)
    assert cause in cell.failure("anything") and len(cell.requests) == 1


def test_a_cell_waits_through_an_outage_but_not_for_a_closed_port(link, mount, cell):
    closed = cell(f"code_url=http://127.0.0.1:{free_port()}")
    assert "no code interpreter" in closed.failure("anything")

    wire = link()
    mnt = mount(url=wire.url)
    job = Job(mnt.path / "code", "cell")
    wire.down()
    job.start("print('arrived')")
    wait_until(lambda: mnt.counter("retries") > 5, "some retries")
    wire.heal()
    assert (job.wait(), job.stdout) == (0, b"arrived\n")
