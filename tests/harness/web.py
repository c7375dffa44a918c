"""A small HTTP server on loopback, from which the doubles of E2B's services are made."""

import json
import socket
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PIECE = 256 * 1024


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # Names are in lower case.
    body: bytes = b""
    status: int = 0  # What it was answered with.

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2]))

    @property
    def json(self) -> Any:
        return json.loads(self.body) if self.body else None


@dataclass
class Reply:
    status: int
    body: Any = None  # Sent as JSON, unless it is bytes.
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """Raise it to answer with an error in E2B's form."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None):
        self.reply = Reply(status, {"code": status, "message": message}, headers or {})


def hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Exchange(BaseHTTPRequestHandler):
    """One connection, and the request that is under way on it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "WebServer"

    def serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.handler(self, Request(self.command, self.path, headers))

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def body_pieces(self) -> Iterator[bytes]:
        if "Transfer-Encoding" not in self.headers:
            yield from self._pieces(int(self.headers.get("Content-Length", 0)))
            return
        while length := int(self.rfile.readline() or b"0", 16):
            yield from self._pieces(length)
            self.rfile.readline()
        self.rfile.readline()

    def answer(self, reply: Reply) -> None:
        body = b"" if reply.body is None else reply.body
        headers = dict(reply.headers)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers["Content-Type"] = "application/json"
        if reply.status != 204:
            headers["Content-Length"] = str(len(body))
        self.send_response_only(reply.status)
        for name, value in {"Date": self.date_time_string(), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _pieces(self, length: int) -> Iterator[bytes]:
        while length:
            piece = self.rfile.read(min(length, PIECE))
            if not piece:
                raise ConnectionResetError
            length -= len(piece)
            yield piece


class WebServer(ThreadingHTTPServer):
    """Calls handler(exchange, request) on a thread for each connection. The body is unread."""

    request_queue_size = 512

    def __init__(self, handler: Callable[[Exchange, Request], None]):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.handler = handler
        self.connections: set[socket.socket] = set()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            hang_up(connection)
