"""One TCP connection through `e2bctl forward`, in each direction."""

import shlex
import socket
import subprocess
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from ..case import Case
from ..links import FAR
from ..mounts import E2bfs
from ..system import MB, MIB, Failed, background, expect, wait_until
from ..targets import Rate
from ..trial import Trial

PATIENCE_SECONDS = 20

# Takes all that one client sends, and answers with its checksum and then a file.
SERVER = f"""
import socket, zlib
with socket.create_server(("127.0.0.1", 0)) as listener:
    with open("port", "w") as file:
        print(listener.getsockname()[1], file=file)
    listener.settimeout({PATIENCE_SECONDS})
    with listener.accept()[0] as client, open("file", "rb") as file:
        total = 0
        while piece := client.recv(1 << 20):
            total = zlib.crc32(piece, total)
        client.sendall(total.to_bytes(4, "big"))
        client.sendfile(file)
"""


def connect(port: int, forwarder: "subprocess.Popen[str]") -> socket.socket:
    connections = []

    def connected() -> bool:
        if forwarder.poll() is not None:
            raise Failed(forwarder.communicate()[0].strip())
        with suppress(ConnectionRefusedError):
            connections.append(socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS))
        return bool(connections)

    wait_until(connected, "e2bctl forward to listen", PATIENCE_SECONDS)
    return connections[0]


@contextmanager
def forwarded(trial: Trial, mount: E2bfs) -> Iterator[socket.socket]:
    enter = f"cd {shlex.quote(trial.directory)}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        local = probe.getsockname()[1]
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(trial.envd.shell, f"{enter}; python3 -c {shlex.quote(SERVER)}")
        port = trial.envd.shell(f"{enter}; timeout 10 sh -c 'until grep . port; do sleep .1; done'")
        command = (*mount.e2bctl, "forward", f"{local}:{int(port)}")
        outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with background(*command, env=mount.env, **outputs) as forwarder:
            with connect(local, forwarder) as connection:
                yield connection
            server.result()


def exchange(trial: Trial, up: int, down: int) -> None:
    mount = E2bfs(trial)
    request, reply = trial.inputs.file(up).read_bytes(), trial.inputs.file(down)
    mount.place(reply, "file")
    with forwarded(trial, mount) as connection, trial.measure(mount.pid):
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        pieces = list(iter(lambda: connection.recv(MIB), b""))
    wanted = zlib.crc32(request).to_bytes(4, "big") + reply.read_bytes()
    expect(zlib.crc32(b"".join(pieces)), zlib.crc32(wanted), "bytes")


CASES = [
    Case(
        "forward-in",
        "one forwarded connection, to the sandbox",
        100 * MIB,
        "bytes",
        {FAR: {"e2bfs": lambda trial: exchange(trial, trial.amount, 1)}},
        [Rate(30 * MB, link=FAR)],
    ),
    Case(
        "forward-out",
        "the same, from the sandbox",
        100 * MIB,
        "bytes",
        {FAR: {"e2bfs": lambda trial: exchange(trial, 1, trial.amount)}},
        [Rate(30 * MB, link=FAR)],
    ),
]
