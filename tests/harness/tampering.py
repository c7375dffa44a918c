"""A proxy that turns an honest envd into a hostile one, by rewriting its replies."""

import base64
import enum
import http.client
import http.server
import json
import struct
import sys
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


class Said(enum.IntEnum):
    """The types of e2bfs-guest's own frames: see include/e2bfs/wire/mail.h."""

    HELLO, BUSY, NEWS, PACKED_NEWS, BODY, REPLY, AGAIN = range(7)


def number(value):
    """As the codec writes one."""
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def take_number(data):
    """The first number, and what follows it."""
    length = next(at for at, byte in enumerate(data) if byte < 128) + 1
    return sum(byte % 128 << 7 * at for at, byte in enumerate(data[:length])), data[length:]


def guest_frame(kind, request, content):
    payload = number(kind) + number(request) + number(len(content)) + content
    return struct.pack("<I", len(payload)) + payload


def rewrite_guest_frames(body, rewrite):
    """Passes a process's stream on, with rewrite(kind, request, content) giving the bytes that
    stand for each of e2bfs-guest's frames."""
    pending, words, streaming = b"", b"", False

    def on_output(stream, data):
        nonlocal pending, words, streaming
        if stream == "stderr":
            yield output_frame(data, stream)
            return
        if not streaming:
            before, mark, after = (words + data).partition(b"intact\0frames\0")
            yield output_frame((before + mark).removeprefix(words))
            words, streaming, data = before, bool(mark), after
        pending += data
        while len(pending) >= (end := 4 + int.from_bytes(pending[:4], "little")):
            request, rest = take_number(pending[5:end])
            kind, pending = Said(pending[4]), pending[end:]
            yield from map(output_frame, rewrite(kind, request, take_number(rest)[1]))

    return rewrite_output(body, on_output)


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
        content = self.read_content()
        if not self.path.startswith("/files"):
            self.server.calls.append(content)
        if self.server.prelude and self.path.endswith("/Start"):
            content = with_prelude(content, self.server.prelude)
            self.headers.replace_header("Content-Length", str(len(content)))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with closing(upstream), suppress(OSError):
            upstream.request(self.command, self.path, content, dict(self.headers))
            honest = upstream.getresponse()
            headers = {k.title(): v for k, v in honest.getheaders() if k.lower() not in HOP_HEADERS}
            reply = Reply(honest.status, headers, iter(lambda: honest.read1(1 << 16), b""))
            if b"exec -a e2bfs-guest" in content and self.path.endswith("/Start"):
                reply.body = rewrite_guest_frames(reply.body, self.server.pass_on)
            for (method, route), tamper in list(self.server.rules.items()):
                if method == self.command and route in self.path:
                    tamper(reply)
            self.send(reply)

    do_POST = do_GET

    def read_content(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Transfer-Encoding"]
        chunks = []
        while length := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(length + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def send(self, reply):
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        cuts = self.server.cuts
        for chunk in reply.body:
            if cuts != self.server.cuts:
                return
            self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass


class Tamperer(http.server.ThreadingHTTPServer):
    """rules maps (method, part of a path) to a function that changes a Reply. seen lists paths, and
    calls the bodies of all requests but uploads. prelude is bash to run before e2bfs-guest is
    started, as a start-up file would. guest_rule is as for rewrite_guest_frames(), and holds for
    streams that are open already."""

    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream_port = server.port
        self.url = server.url_at(self.server_port)
        self.rules = {}
        self.seen, self.calls = [], []
        self.prelude = self.guest_rule = None
        self.cuts = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def pass_on(self, *said):
        rule = self.guest_rule
        return rule(*said) if rule else [guest_frame(*said)]

    def cut(self):
        """Ends the replies that are under way, in the place of their next bytes."""
        self.cuts += 1

    def handle_error(self, request, address):
        """A client that hangs up is no error."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, address)

    def __exit__(self, *exception):
        self.cut()
        self.shutdown()
        self.server_close()
