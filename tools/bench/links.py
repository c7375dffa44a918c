"""The simulated links, and what has crossed one."""

import json
import socket
import subprocess
import urllib.parse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .system import LINKSIM, MIB, Unavailable, background, first_line

FAR, SLOW, LOOPBACK = "far", "slow", "loopback"
RTT, WINDOW = 0.04, 4 * MIB
RATES = {FAR: 125e6, SLOW: 5e6}
TITLES = {**{link: f"{rate / 1e6:g} MB/s" for link, rate in RATES.items()}, LOOPBACK: "loopback"}


@dataclass(frozen=True)
class Simulator:
    """The server is reached at url."""

    url: str
    process: "subprocess.Popen[str]"

    def counters(self) -> dict[str, int]:
        print("counters", file=self.process.stdin, flush=True)
        counters: dict[str, int] = json.loads(first_line(self.process))
        return counters


@contextmanager
def simulate(link: str, url: str) -> Iterator[Simulator]:
    target = urllib.parse.urlsplit(url)
    if target.scheme == "https":
        raise Unavailable("a simulated link cannot stand in front of an https URL")
    address = f"{socket.gethostbyname(target.hostname or '')}:{target.port or 80}"
    settings = (f"rtt={RTT}", f"rate={RATES[link]}", f"window={WINDOW}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with background(LINKSIM, address, *settings, **pipes) as process:
        port = json.loads(first_line(process))["port"]
        yield Simulator(target._replace(netloc=f"127.0.0.1:{port}").geturl(), process)
