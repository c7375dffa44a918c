"""The far end: an envd, and the servers of the peers."""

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
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .system import (
    KIB,
    MIB,
    SANDBOX,
    Failed,
    Unavailable,
    Word,
    background,
    environment,
    first_line,
    require,
)

SFTP_SERVERS = ("/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server")
RSYNCD_CONF = """
use chroot = false
reverse lookup = false
log file = /dev/null
[data]
path = /data
read only = false
"""
# Its file is named by a hash, so its directory or its own name must give it away.
GUEST_PEAKS = """
for process in /proc/[0-9]*; do
    case $(readlink $process/exe):$(cat $process/comm) in
    *e2bfs-sandbox*) ;;
    *e2bfs*) grep VmHWM $process/status || true ;;
    esac
done 2>/dev/null
"""


@dataclass
class Envd:
    """Sets up and checks the work, by the shortest way and with none of e2bfs's code."""

    url: str
    token: str
    external: bool = False
    has_been_mounted: bool = False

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

    def guest_peak_rss(self) -> int:
        """Of the largest process of e2bfs-guest's, or 0 if there is none."""
        peaks = [int(line.split()[1]) for line in self.shell(GUEST_PEAKS).splitlines()]
        return max(peaks, default=0) * KIB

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


def envd(root: Path) -> AbstractContextManager[Envd]:
    """The envd that E2BFS_TEST_URL names, or else an e2bfs-sandbox."""
    if url := os.environ.get("E2BFS_TEST_URL"):
        return nullcontext(Envd(url, os.environ.get("E2BFS_TEST_TOKEN", ""), external=True))
    return local_sandbox(root)


@contextmanager
def local_sandbox(root: Path) -> Iterator[Envd]:
    """A new e2bfs-sandbox with its disk in root."""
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


def sftp_server(root: Path) -> AbstractContextManager[str]:
    """OpenSSH's sftp-server on a bare TCP port."""
    program = next(filter(os.path.exists, SFTP_SERVERS), None)
    if not program:
        raise Unavailable("sftp-server is missing: install openssh-sftp-server")
    return confined_server("sftp", root, program)


def rsync_daemon(root: Path) -> AbstractContextManager[str]:
    """rsync's daemon, whose one module is named data."""
    (root / "rsyncd.conf").write_text(RSYNCD_CONF)
    program = (require("rsync", "rsync"), "--daemon", "--config=/data/rsyncd.conf")
    # As root it would try to become nobody.
    return confined_server("rsync", root, "--uid", "1000", "--gid", "1000", *program)


@contextmanager
def confined_server(scheme: str, root: Path, *program: Word) -> Iterator[str]:
    """Runs a program for each connection, and yields the URL. Options of bwrap may precede it.

    It asks for no password, so it is shown only the system's programs, and root as /data.
    """
    command: list[Word] = [require("bwrap", "bubblewrap"), "--unshare-all", "--dev", "/dev"]
    for shown in ("/usr", "/bin", "/lib", "/lib64", "/etc/passwd", "/etc/group"):
        command += ["--ro-bind-try", shown, shown]
    command += ["--bind", root, "/data", *program]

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
            yield f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
