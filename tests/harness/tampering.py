"""A proxy that turns an honest envd into a hostile one, by rewriting its replies."""

import base64
import http.client
import http.server
import json
import struct
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Iterable

from .guest import END_OF_STREAM

HOP_HEADERS = {"connection", "content-length", "transfer-encoding"}


@dataclass
class Reply:
    status: int
    headers: dict
    body: Iterable[bytes]


def frame(message, flags=0):
    payload = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(payload)) + payload


def output_frame(data, stream="stdout"):
    return frame({"event": {"data": {stream: base64.b64encode(data).decode()}}})


def rewrite_output(body, rewrite):
    """Passes a process's stream on, with rewrite(stream, data) giving the frames for its output."""
    pending = b""
    for chunk in body:
        pending += chunk
        while len(pending) >= (end := 5 + int.from_bytes(pending[1:5], "big")):
            whole, pending = pending[:end], pending[end:]
            data = not whole[0] & END_OF_STREAM and json.loads(whole[5:])["event"].get("data")
            if data:
                ((stream, text),) = data.items()
                yield from rewrite(stream, base64.b64decode(text))
            else:
                yield whole


def with_prelude(request, prelude):
    """A Start request whose script begins with more, if it is the one that starts e2bfs-guest."""
    message = json.loads(request[5:])
    arguments = message["process"]["args"]
    if "exec -a e2bfs-guest" in arguments[-1]:
        arguments[-1] = f"{prelude}\n{arguments[-1]}"
    return frame(message)


class Relay(http.server.BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, where a body ends with its connection and so needs no length."""

    def do_GET(self):
        self.server.seen.append(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.prelude and self.path.endswith("/Start"):
            content = with_prelude(content, self.server.prelude)
            self.headers.replace_header("Content-Length", str(len(content)))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with closing(upstream), suppress(OSError):
            upstream.request(self.command, self.path, content, dict(self.headers))
            honest = upstream.getresponse()
            headers = {k.title(): v for k, v in honest.getheaders() if k.lower() not in HOP_HEADERS}
            reply = Reply(honest.status, headers, iter(lambda: honest.read1(1 << 16), b""))
            for (method, route), tamper in list(self.server.rules.items()):
                if method == self.command and route in self.path:
                    tamper(reply)
            self.send(reply)

    do_POST = do_GET

    def send(self, reply):
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in reply.body:
            self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass


class Tamperer(http.server.ThreadingHTTPServer):
    """rules maps (method, part of a path) to a function that changes a Reply. seen lists paths.
    prelude is bash to run before e2bfs-guest is started, as a start-up file would."""

    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream_port = server.port
        self.url = server.url_at(self.server_port)
        self.rules = {}
        self.seen = []
        self.prelude = None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
