"""Servers in a sandbox, and `e2bctl forward` to them."""

import re
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from .support import E2BCTL, wait_until


class Ports:
    def __init__(self, cleanup):
        self._cleanup = cleanup

    def spawn(self, guest, command, log="server.log"):
        """Runs a program in the sandbox until the test ends."""
        pid = guest.sh(f"{command} </dev/null >{log} 2>&1 & echo $!").strip()
        self._cleanup.callback(guest.run, f"kill -KILL {pid}", check=False)

    def serve(self, guest, kind="tcp", host="127.0.0.1"):
        """Starts port_server.py, and returns its port."""
        guest.write("port_server.py", Path(__file__).with_name("port_server.py").read_bytes())
        self.spawn(guest, f"/usr/bin/python3 port_server.py {kind} {host}", f"{kind}.log")
        line = wait_until(lambda: re.match(rb"\d+\n", guest.read(f"{kind}.log")), "the server")
        return int(line[0])

    def forward(self, mnt, *ports):
        """A process, whose `ports` are the local ones that lead to those."""
        process = subprocess.Popen(
            [E2BCTL, "-m", mnt.path, "forward", *(f"0:{port}" for port in ports)],
            env=mnt.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        lines = [process.stdout.readline() for _ in ports]
        assert all(lines), process.stderr.read()
        process.ports = [int(re.match(r"127\.0\.0\.1:(\d+) ", line)[1]) for line in lines]
        return process

    def reach(self, mnt, guest, kind="tcp"):
        """The local port of a new server."""
        return self.forward(mnt, self.serve(guest, kind)).ports[0]

    def connect(self, port, first=b""):
        peer = self._cleanup.enter_context(socket.create_connection(("127.0.0.1", port), 40))
        peer.sendall(first)
        return peer


@pytest.fixture
def ports(guest, mount):
    with ExitStack() as cleanup:
        yield Ports(cleanup)
