"""The link simulator, between a plain HTTP server and client.

Times are checked from below only: a loaded machine may make anything slower.
"""

import http.client
import http.server
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random

import pytest
from harness import LINKSIM, run, wait_until
from harness.link import Link

BROKEN = (ConnectionError, http.client.IncompleteRead)


class Echo(http.server.BaseHTTPRequestHandler):
    """Returns the body in chunks, after the pause that a path of /sleep/SECONDS asks for."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append(self.path)
        if self.path.startswith("/sleep/"):
            time.sleep(float(self.path.rpartition("/")[2]))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in [body[at:at + 50000] for at in range(0, len(body), 50000)] + [b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def echo():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen = []
        server.handle_error = lambda *arguments: None  # Cut connections are the point.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def wire(echo):
    made = Link(f"http://127.0.0.1:{echo.server_port}")
    yield made
    made.stop()


def connect(wire, timeout=20):
    return closing(http.client.HTTPConnection("127.0.0.1", wire.port, timeout=timeout))


def post(connection, body=b"x", path="/"):
    connection.request("POST", path, body)
    reply = connection.getresponse()
    reply.body = reply.read()
    return reply


def post_once(wire, body=b"x", path="/"):
    with connect(wire) as connection:
        return post(connection, body, path)


@contextmanager
def taking_at_least(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start >= seconds


def test_bytes_pass_unchanged_and_are_counted(wire):
    body = b"POST / HTTP/1.1\r\n\r\n" * 1000 + Random(1).randbytes(9 << 20)
    with wire.measure() as moved, connect(wire) as connection:
        for _ in range(2):
            assert post(connection, body).body == body
    assert (moved.requests, moved.connections) == (2, 1)
    assert 2 * len(body) < moved.bytes_up < moved.bytes_down < 2.01 * len(body)
    wait_until(lambda: wire.counters().open == 0, "the connection to end")


def test_other_protocols_pass_with_their_half_close():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        wire = Link(f"tcp://127.0.0.1:{listener.getsockname()[1]}", rtt=0.01)
        wire.inject(502)
        with socket.create_connection(("127.0.0.1", wire.port)) as client:
            client.sendall(b"\0\0\0\5\nGET / HTTP/1.1\r\n\r\n")
            client.shutdown(socket.SHUT_WR)
            with listener.accept()[0] as server:
                server.sendall(server.recv(100, socket.MSG_WAITALL).lower())
            assert client.recv(100, socket.MSG_WAITALL) == b"\0\0\0\5\nget / http/1.1\r\n\r\n"
        assert wire.counters().requests == 0
        wire.stop()


def test_a_new_connection_pays_one_more_round_trip(wire):
    wire.set(rtt=0.1)
    with connect(wire) as connection:
        with taking_at_least(0.2):
            post(connection)
        with taking_at_least(0.1):
            post(connection)


def test_connections_share_the_rate(wire):
    wire.set(rate=2e6)
    with taking_at_least(0.4), ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda body: post_once(wire, body), [bytes(200_000)] * 4))
    assert [len(reply.body) for reply in replies] == [200_000] * 4


def test_one_window_moves_in_each_round_trip(wire):
    wire.set(rtt=0.02, window=10_000)
    with taking_at_least(0.4):
        assert post_once(wire, bytes(100_000)).body == bytes(100_000)


@pytest.mark.parametrize("limit", ["cut_every", "max_age", "request_cap"])
def test_a_time_limit_breaks_a_long_request(wire, limit):
    wire.set(**{limit: 0.1})
    with pytest.raises(BROKEN):
        post_once(wire, path="/sleep/2")
    assert wire.counters().cuts == 1


def test_the_request_cap_spares_an_idle_connection(wire):
    with connect(wire) as connection:
        post(connection)
        wire.set(request_cap=0.05)
        time.sleep(0.1)
        assert wire.counters().open == 1


def test_an_outage_cuts_and_refuses_until_it_is_healed(wire):
    with connect(wire) as connection:
        post(connection)
        wire.down()
        with pytest.raises(BROKEN):
            post(connection)
    with pytest.raises(ConnectionRefusedError):
        post_once(wire)
    wire.heal()
    assert post_once(wire).status == 200


def test_silence_holds_a_request_until_it_ends(wire, echo):
    wire.set(silent=True)
    with connect(wire) as connection:
        connection.request("POST", "/", b"held")
        time.sleep(0.1)
        assert echo.seen == []
        wire.heal()
        assert connection.getresponse().read() == b"held"


def test_a_stranded_connection_stays_silent_while_new_ones_work(wire):
    with connect(wire) as connection:
        post(connection)
        wire.strand()
        assert post_once(wire).status == 200
        connection.sock.settimeout(0.1)
        with pytest.raises(TimeoutError):
            post(connection)
    wait_until(lambda: wire.counters().open == 0, "both connections to end")


@pytest.mark.parametrize("when, runs", [("before", 0), ("after", 1)])
def test_a_reply_is_injected(wire, echo, when, runs):
    wire.inject(429, when=when, retry_after=7, count=1)
    reply = post_once(wire, bytes(5 << 20))
    assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
    assert b'"code":429' in reply.body
    assert len(echo.seen) == runs
    assert post_once(wire).status == 200


@pytest.mark.parametrize("when, runs", [("before", 0), ("after", 1)])
def test_a_cut_is_injected(wire, echo, when, runs):
    wire.inject("cut", when=when)
    with pytest.raises(BROKEN):
        post_once(wire)
    assert len(echo.seen) == runs


def test_a_rule_picks_its_requests(wire):
    wire.inject(502, method="GET")
    wire.inject(507, path="/files", skip=1, count=2)
    paths = ["/files", "/other", "/files?a", "/files?b", "/files"]
    assert [post_once(wire, path=path).status for path in paths] == [200, 200, 507, 507, 200]
    assert wire.counters().injected == 2


def test_a_rule_can_take_every_other_request(wire):
    wire.inject(502, every=2)
    assert [post_once(wire).status for _ in range(4)] == [502, 200, 502, 200]


def test_a_seed_repeats_its_faults(wire):
    def statuses(seed):
        wire.set(seed=seed)
        return [post_once(wire).status for _ in range(20)]

    wire.inject(502, probability=0.5)
    assert statuses(1) == statuses(1) != statuses(2)
    assert set(statuses(1)) == {200, 502}


@pytest.mark.parametrize(
    "command, cause",
    [
        ("jump", "not a command"),
        ("set silent=1 speed=1", "speed=1"),
        ("set rtt", "KEY=VALUE"),
        ("set rtt=40ms", "number"),
        ("set rate=-1", "number"),
        ("set window=0", "window"),
        ("inject status=200", "400 to 599"),
        ("inject status=502 when=later", "before or after"),
    ],
)
def test_a_bad_command_is_named_and_changes_nothing(wire, command, cause):
    with pytest.raises(ValueError, match=cause):
        wire.command(command)
    assert post_once(wire).status == 200


@pytest.mark.parametrize("arguments", [["http"], ["70000"], ["nowhere:80"], ["80", "rtt=far"]])
def test_a_bad_argument_is_named(arguments):
    done = run(LINKSIM, *arguments, check=False)
    assert done.returncode == 2
    assert arguments[-1].removesuffix(":80") in done.stderr
