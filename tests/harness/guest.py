"""A small envd client. It shares no code with e2bfs, so it can say what really arrived."""

import base64
import http.client
import json
import os
import posixpath
import secrets
import struct
import subprocess
import urllib.parse
from contextlib import closing, contextmanager

import pytest

END_OF_STREAM = 2


def quote(name):
    """Quotes any name for bash. The result is ASCII, as JSON cannot carry arbitrary bytes."""
    spelled = (
        chr(byte) if byte < 128 and chr(byte).isalnum() or byte in b"/._-" else f"\\x{byte:02x}"
        for byte in os.fsencode(name)
    )
    return "$'" + "".join(spelled) + "'"


def as_form(content):
    """The body and headers of a multipart upload, the one kind that every envd takes."""
    boundary = secrets.token_hex(16)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
    body = b"".join((head.encode(), content, f"\r\n--{boundary}--\r\n".encode()))
    return body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}


def read_events(reply):
    """Yields the events of a Connect stream."""
    while True:
        flags, length = struct.unpack(">BI", reply.read(5))
        message = json.loads(reply.read(length))
        if flags & END_OF_STREAM:
            assert "error" not in message, message
            return
        yield message["event"]


class Guest:
    """Acts inside a sandbox as one user. Relative paths start at self.dir."""

    def __init__(self, server, directory=None, user="user"):
        self.server = server
        self.user = user
        self.dir = directory

    @property
    def name(self):
        """A name that no other test uses in this sandbox, for a job say."""
        return posixpath.basename(self.dir)

    def path(self, name):
        return posixpath.join(self.dir or "", os.fsdecode(name))

    def run(self, script, check=True):
        """Runs a bash script. Returns a CompletedProcess, whose outputs are bytes."""
        __tracebackhide__ = True
        process = {"cmd": "/bin/bash", "args": ["-c", script], "cwd": self.dir}
        request = json.dumps({"process": process, "stdin": False}).encode()
        output = {"stdout": bytearray(), "stderr": bytearray()}
        code = None
        with self._request(
            "POST",
            "/process.Process/Start",
            struct.pack(">BI", 0, len(request)) + request,
            {
                "Content-Type": "application/connect+json",
                "Authorization": "Basic " + base64.b64encode(f"{self.user}:".encode()).decode(),
            },
        ) as reply:
            for event in read_events(reply):
                for stream, data in event.get("data", {}).items():
                    output[stream] += base64.b64decode(data)
                if "end" in event:
                    code = event["end"].get("exitCode", 0)
        stdout, stderr = bytes(output["stdout"]), bytes(output["stderr"])
        if check and code != 0:
            pytest.fail(f"in the sandbox, {script!r} exited {code}:\n{stdout[-2000:]}\n{stderr}")
        return subprocess.CompletedProcess(script, code, stdout, stderr)

    def sh(self, script):
        """Runs a bash script, stopping at its first error. Returns its output as text."""
        __tracebackhide__ = True
        return os.fsdecode(self.run("set -e; " + script).stdout)

    def read(self, name):
        with self._request("GET", self._file_route(name)) as reply:
            return reply.read()

    def write(self, name, content):
        """Writes text or bytes in place, making the parents."""
        body = content.encode() if isinstance(content, str) else content
        body, headers = as_form(body)
        with self._request("POST", self._file_route(name), body, headers) as reply:
            reply.read()

    def exists(self, name):
        return self.run(f"[[ -e {quote(name)} || -L {quote(name)} ]]", check=False).returncode == 0

    def listdir(self, name="."):
        """The sorted names in a directory, hidden ones too."""
        script = f"cd {quote(self.path(name))}; shopt -s dotglob nullglob; printf '%s\\0' *"
        return sorted(filter(None, self.sh(script).split("\0")))

    def stat(self, name, fields):
        """What `stat -c FIELDS` prints."""
        return self.sh(f"stat -c {quote(fields)} {quote(self.path(name))}").rstrip("\n")

    def sha256(self, name):
        return self.sh(f"sha256sum <{quote(name)}").split()[0]

    def _file_route(self, name):
        query = {"path": os.fsencode(self.path(name)), "username": self.user}
        return "/files?" + urllib.parse.urlencode(query, quote_via=urllib.parse.quote)

    @contextmanager
    def _request(self, method, route, body=None, headers=()):
        url = urllib.parse.urlsplit(self.server.url)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        with closing(kind(url.netloc, timeout=120)) as connection:
            headers = {"X-Access-Token": self.server.token, **dict(headers)}
            connection.request(method, url.path.rstrip("/") + route, body, headers)
            reply = connection.getresponse()
            if reply.status != 200:
                error = FileNotFoundError if reply.status == 404 else OSError
                raise error(f"{method} {route} gave {reply.status}: {reply.read()!r}")
            yield reply
