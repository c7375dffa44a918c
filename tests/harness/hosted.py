"""A sandbox as the control plane knows it, and the proxy through which it is reached."""

import http.client
import os
import secrets
import signal
import socket
import threading
import time
import urllib.parse
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .web import PIECE, Exchange, Refusal, Reply, Request, hang_up

ENVD_PORT = "49983"
HOP_HEADERS = ("connection", "expect", "host", "keep-alive", "transfer-encoding")

# What the proxy answers, without passing the request on, when it cannot find the way.
LOOKUP_FAILED = Refusal(502, "The sandbox was not found").reply
ROUTING_FAILED = Reply(500, b"Unexpected error when routing request: catalog unavailable\n")


def signal_tree(pid: int, number: int) -> None:
    """Signals a process and then its descendants, so that a stopped one can have no new child."""
    with suppress(OSError):
        os.kill(pid, number)
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                signal_tree(int(child), number)


@dataclass
class Hosted:
    """Tests may read every field, and call the methods to act as another client would."""

    id: str
    end: float  # Unix time.
    server: Any = None  # The Server behind it. Without one, its ports are closed.
    exclusive: bool = False  # The server is a Sandbox of its own, which a pause freezes.
    state: str = "running"
    template: str = "base"
    alias: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    envd_version: str = "0.6.13"
    domain: str | None = None
    auto_pause: bool = False
    auto_resume: bool = False
    token: str | None = field(default_factory=lambda: secrets.token_hex(16))
    traffic_token: str | None = None
    started: float = field(default_factory=time.time)
    metrics: list[dict[str, Any]] = field(default_factory=list)
    stalled: bool = False  # Requests get no answer while this is true.

    refusals: list[Reply] = field(default_factory=list)  # The proxy's next answers,
    refusals_port: str = ENVD_PORT  # for this port.
    pause_barred_until: float = 0  # Its own limit on pauses, in Unix time.

    resumes: int = 0
    last_pause: tuple[float, float] | None = None  # The start and end of the run before it.
    changing: threading.Lock = field(default_factory=threading.Lock)  # A pause or resume has it.
    traffic: list[Request] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)
    streams: set[socket.socket] = field(default_factory=set)

    def pause(self) -> None:
        self._leave("paused")

    def kill(self) -> None:
        self._leave("gone")

    def resume(self, seconds: float = 300) -> None:
        with self.lock:
            if self.state == "paused":
                self.signal(signal.SIGCONT)
                self.last_pause = self.started, self.end
                self.started = time.time()
                self.state, self.end = "running", self.started + seconds
                self.resumes += 1

    def expire_if_due(self) -> None:
        with self.lock:
            if self.state == "running" and time.time() >= self.end:
                self._leave("paused" if self.auto_pause else "gone")

    def signal(self, number: int) -> None:
        if self.exclusive and self.server.process:
            signal_tree(self.server.process.pid, number)

    def cut_streams(self) -> None:
        with self.lock:
            for stream in self.streams:
                hang_up(stream)

    def _leave(self, state: str) -> None:
        with self.lock:
            self.state, self.end = state, time.time()
            self.signal(signal.SIGSTOP)
            self.cut_streams()


class Proxy:
    """Routes by header, and makes a new connection to envd for each request."""

    def __init__(self, find: Callable[[str], Hosted | None], prefix: str):
        self.find = find
        self.prefix = prefix
        self.requests: list[Request] = []

    def handle(self, exchange: Exchange, request: Request) -> None:
        self.requests.append(request)
        try:
            sandbox = self._admit(exchange, request)
            try:
                self._forward(exchange, request, sandbox)
            finally:
                with sandbox.lock:
                    sandbox.streams.discard(exchange.connection)
        except Refusal as refusal:
            for _ in exchange.body_pieces():
                pass
            request.status = refusal.reply.status
            exchange.answer(refusal.reply)

    def _admit(self, exchange: Exchange, request: Request) -> Hosted:
        headers = request.headers
        if not request.target.startswith(self.prefix + "/") or "e2b-sandbox-id" not in headers:
            raise Refusal(400, "invalid host")
        sandbox = self.find(headers["e2b-sandbox-id"])
        if not sandbox:
            raise Refusal(502, "The sandbox was not found")

        sandbox.traffic.append(request)
        port = headers.get("e2b-sandbox-port", ENVD_PORT)
        with sandbox.lock:
            if sandbox.refusals and port == sandbox.refusals_port:
                refusal = Refusal(0, "")
                refusal.reply = sandbox.refusals.pop(0)
                raise refusal
        while sandbox.stalled:
            time.sleep(0.05)
        if port != ENVD_PORT:
            if sandbox.traffic_token not in (None, headers.get("e2b-traffic-access-token")):
                raise Refusal(403, "missing or invalid traffic access token")
        elif sandbox.token not in (None, headers.get("x-access-token")):
            if request.path != self.prefix + "/health":
                raise Refusal(401, "unauthorized access, please provide a valid access token")

        with sandbox.lock:
            if sandbox.auto_resume:
                sandbox.resume()
            if sandbox.state != "running":
                raise Refusal(502, "The sandbox was not found")
            if not sandbox.server:
                raise Refusal(502, "The sandbox is running but port is not open")
            sandbox.streams.add(exchange.connection)
        return sandbox

    def _forward(self, exchange: Exchange, request: Request, sandbox: Hosted) -> None:
        url = urllib.parse.urlsplit(sandbox.server.url)
        target = url.path.rstrip("/") + request.target.removeprefix(self.prefix)
        headers = {key: value for key, value in request.headers.items() if key not in HOP_HEADERS}
        headers["x-access-token"] = sandbox.server.token
        has_body = {"content-length", "transfer-encoding"} & request.headers.keys()

        with closing(http.client.HTTPConnection(url.netloc)) as upstream:
            try:
                upstream.connect()
            except OSError:
                raise Refusal(502, "The sandbox is running but port is not open")
            stream = upstream.sock
            with sandbox.lock:
                sandbox.streams.add(stream)
            try:
                try:
                    body = exchange.body_pieces() if has_body else None
                    upstream.request(request.method, target, body, headers)
                except BrokenPipeError:  # envd refused early, and its reply says why.
                    exchange.close_connection = True
                reply = upstream.getresponse()
                request.status = reply.status
                self._relay(exchange, reply)
            except (OSError, http.client.HTTPException):
                exchange.close_connection = True
            finally:
                with sandbox.lock:
                    sandbox.streams.discard(stream)

    def _relay(self, exchange: Exchange, reply: http.client.HTTPResponse) -> None:
        if reply.status == 204:
            exchange.answer(Reply(204))
            return
        chunked = reply.length is None
        exchange.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in HOP_HEADERS:
                exchange.send_header(name, value)
        if chunked:
            exchange.send_header("Transfer-Encoding", "chunked")
        exchange.end_headers()

        while piece := reply.read1(PIECE):
            exchange.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            exchange.wfile.write(b"0\r\n\r\n")
        elif reply.length:
            exchange.close_connection = True
