"""The far end: an envd, an SFTP server, and the link in front of either."""

import base64
import json
import os
import secrets
import shlex
import socket
import struct
import subprocess
import threading
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .system import LINKSIM, MIB, SANDBOX, Failed, Unavailable, background, environment, require

FAR, LOOPBACK = "far", "loopback"
FAR_RTT, FAR_RATE, FAR_WINDOW = 0.04, 125e6, 4 * MIB

SFTP_SERVERS = ("/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server")


def first_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    line = process.stdout.readline()
    if not line:
        raise Failed(f"{process.args!r} did not start")
    return str(line)


@contextmanager
def link_to(url: str, link: str) -> Iterator[str]:
    """Yields the URL by which a server is reached over that link."""
    if link == LOOPBACK:
        yield url
        return
    target = urllib.parse.urlsplit(url)
    if target.scheme == "https":
        raise Unavailable("the far link cannot stand in front of an https URL")
    address = f"{socket.gethostbyname(target.hostname or '')}:{target.port or 80}"
    settings = (f"rtt={FAR_RTT}", f"rate={FAR_RATE}", f"window={FAR_WINDOW}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with background(LINKSIM, address, *settings, **pipes) as simulator:
        port = json.loads(first_line(simulator))["port"]
        yield target._replace(netloc=f"127.0.0.1:{port}").geturl()


@dataclass(frozen=True)
class Envd:
    """Sets up and checks the work, by the shortest way and with none of e2bfs's code."""

    url: str
    token: str

    def shell(self, script: str) -> str:
        """Runs a bash script in the sandbox, and returns its output."""
        process = {"cmd": "/bin/bash", "args": ["-c", f"set -e; {script}"]}
        message = json.dumps({"process": process, "stdin": False}).encode()
        body = struct.pack(">BI", 0, len(message)) + message
        output = {"stdout": b"", "stderr": b""}
        with self._post("/process.Process/Start", "application/connect+json", body) as reply:
            while head := reply.read(5):
                event = json.loads(reply.read(int.from_bytes(head[1:], "big"))).get("event", {})
                for stream, data in event.get("data", {}).items():
                    output[stream] += base64.b64decode(data)
                if "end" in event and not event["end"].get("exitCode"):
                    return output["stdout"].decode(errors="replace")
        raise Failed(f"in the sandbox: {output['stderr'][-300:]!r}")

    def place(self, source: Path, target: str) -> None:
        """Copies a local file, or a tree with its times, to a new path in the sandbox."""
        if not source.is_dir():
            with source.open("rb") as file:
                self._upload(file, target)
            return
        with background("tar", "-cC", source, ".", stdout=subprocess.PIPE) as tar:
            assert tar.stdout
            with open(tar.stdout.fileno(), "rb", closefd=False) as archive:
                self._upload(archive, f"{target}.tar")
        path = shlex.quote(target)
        self.shell(f"mkdir {path}; tar -xof {path}.tar -C {path}; rm {path}.tar")

    def _upload(self, file: IO[bytes], target: str) -> None:
        chunks = iter(lambda: file.read(MIB), b"")
        self._post(file_route(target), "application/octet-stream", chunks).close()

    def _post(self, route: str, kind: str, body: bytes | Iterator[bytes]) -> IO[bytes]:
        headers = {"X-Access-Token": self.token, "Content-Type": kind}
        request = urllib.request.Request(self.url.rstrip("/") + route, body, headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        reply: IO[bytes] = direct.open(request)
        return reply


def file_route(path: str) -> str:
    return "/files?path=" + urllib.parse.quote(path)


@contextmanager
def envd(root: Path) -> Iterator[Envd]:
    """The envd that E2BFS_TEST_URL names, or else an e2bfs-sandbox with its disk in root."""
    if url := os.environ.get("E2BFS_TEST_URL"):
        yield Envd(url, os.environ.get("E2BFS_TEST_TOKEN", ""))
        return
    token = secrets.token_hex(16)
    home, scratch = root / "home", root / "scratch"
    for directory in (home, scratch):
        directory.mkdir(parents=True)
    with background(
        *(SANDBOX, "--home", home, "--scratch", scratch, "--port", "0"),
        env=environment(E2BFS_TOKEN=token),
        stdout=subprocess.PIPE,
    ) as sandbox:
        yield Envd(first_line(sandbox).split()[-1], token)


@contextmanager
def sftp_server(root: Path) -> Iterator[str]:
    """Yields the URL of OpenSSH's sftp-server on a bare TCP port.

    It asks for no password, so it is shown only the system's programs, and root as /data.
    """
    program = next(filter(os.path.exists, SFTP_SERVERS), None)
    if not program:
        raise Unavailable("sftp-server is missing: install openssh-sftp-server")
    command = [require("bwrap", "bubblewrap"), "--unshare-all", "--dev", "/dev"]
    for shown in ("/usr", "/lib", "/lib64", "/etc/passwd", "/etc/group"):
        command += ["--ro-bind-try", shown, shown]
    command += ["--bind", str(root), "/data", program]

    def serve(listener: socket.socket) -> None:
        with ExitStack() as sessions, suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    sessions.enter_context(background(*command, stdin=client, stdout=client))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, args=(listener,))
        thread.start()
        try:
            yield f"sftp://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
