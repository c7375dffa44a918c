"""HTTP and Connect with every byte in the test's hands, for looking at the server itself."""

import base64
import gzip
import http.client
import json
import socket
import struct
import urllib.parse

COMPRESSED = 1


def frame(payload, flags=0):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return struct.pack(">BI", flags, len(data)) + data


class Exchange:
    """One request on a connection of its own. A header whose value is None is left out."""

    def __init__(self, server, method, route, headers=(), body=b""):
        url = urllib.parse.urlsplit(server.url)
        headers = {"Host": url.netloc, "X-Access-Token": server.token, **dict(headers)}
        if headers.get("Transfer-Encoding") == "chunked":
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        else:
            headers.setdefault("Content-Length", len(body))
        head = f"{method} {url.path}{route} HTTP/1.1\r\n"
        head += "".join(f"{key}: {val}\r\n" for key, val in headers.items() if val is not None)
        self.socket = socket.create_connection((url.hostname, url.port), timeout=30)
        self._reply = http.client.HTTPResponse(self.socket, method=method)
        try:
            self.socket.sendall(head.encode() + b"\r\n" + body)
        except ConnectionError:
            pass  # An early refusal: the reply is still there to read.

    @property
    def reply(self):
        self._reply.begin()
        return self._reply

    def json(self):
        return json.loads(self.reply.read())

    def frames(self):
        """Yields the flags and the uncompressed payload of each frame."""
        while header := self.reply.read(5):
            flags, length = struct.unpack(">BI", header)
            payload = self.reply.read(length)
            yield flags, gzip.decompress(payload) if flags & COMPRESSED else payload

    def close(self):
        self._reply.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


def fetch(server, method, route, headers=(), body=b""):
    """Returns the status and the body of the reply."""
    with Exchange(server, method, route, headers, body) as exchange:
        return exchange.reply.status, exchange.reply.read()


def upload(server, path, body, headers=()):
    headers = {"Content-Type": "application/octet-stream", **dict(headers)}
    return fetch(server, "POST", f"/files?path={path}", headers, body)


def call(server, method, **message):
    """A unary RPC. Returns the status and the message of the reply."""
    service = "filesystem.Filesystem" if "path" in message or "source" in message else None
    route = f"/{service or 'process.Process'}/{method}"
    headers = {"Content-Type": "application/json"}
    status, body = fetch(server, "POST", route, headers, json.dumps(message).encode())
    return status, json.loads(body)


class Stream(Exchange):
    """A Start or Connect call, read up to its first message."""

    def __init__(self, server, method, message, headers=()):
        headers = {"Content-Type": "application/connect+json", **dict(headers)}
        super().__init__(server, "POST", f"/process.Process/{method}", headers, frame(message))
        self.messages = (json.loads(payload) for _, payload in self.frames())
        first = next(self.messages)
        self.error = first.get("error")
        self.pid = None if self.error else first["event"]["start"]["pid"]
        self.end = None

    def output(self):
        """Yields pieces of stdout, and leaves self.end and self.error as the stream gave them."""
        for message in self.messages:
            event = message.get("event", {})
            self.end = event.get("end", self.end)
            self.error = message.get("error")
            if "stdout" in event.get("data", {}):
                yield base64.b64decode(event["data"]["stdout"])

    def finish(self):
        with self:
            return b"".join(self.output())


def start(server, script, headers=(), **fields):
    message = {"process": {"cmd": "/bin/bash", "args": ["-c", script]}, **fields}
    return Stream(server, "Start", message, headers)


def connect(server, **selector):
    return Stream(server, "Connect", {"process": selector})
