"""A simulated link in front of a server. `e2bfs-linksim --help` describes the settings.

    def test_far_away(link, mount):
        wire = link(**FAR)
        mnt = mount(url=wire.url)
        wire.inject(502, when="after", path="/files", count=1)
        with wire.measure() as moved:
            ...
        assert moved.requests < 10
"""

import json
import subprocess
import threading
import urllib.parse
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from .support import LINKSIM

FAR = {"rtt": 0.04, "rate": 125e6, "window": 4 << 20}
FAULTS = ("cut_every", "max_age", "request_cap", "silent", "refuse")


def words(settings):
    return [f"{key}={int(v) if isinstance(v, bool) else v}" for key, v in settings.items()]


class Link:
    """Carries connections from self.port to the host and port of a URL. Any thread may call."""

    def __init__(self, url, **settings):
        target = urllib.parse.urlsplit(url)
        address = target.netloc.replace("localhost", "127.0.0.1")
        self._lock = threading.Lock()
        self.process = subprocess.Popen(
            [LINKSIM, address, *words(settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.port = self._reply().port
        self.url = target._replace(netloc=f"127.0.0.1:{self.port}").geturl()

    def command(self, *line):
        """Returns the counters, once the command is in force."""
        with self._lock:
            print(*line, file=self.process.stdin, flush=True)
            return self._reply()

    def set(self, **settings):
        self.command("set", *words(settings))

    def inject(self, status, **rule):
        """Answers requests with a status or "cut". The rule may have when ("before" or "after"),
        method, path, skip, every, count, probability and retry_after."""
        self.command("inject", *words({"status": status, **rule}))

    def cut(self):
        self.command("cut")

    def strand(self):
        """The present connections go silent for good. New ones work."""
        self.command("strand")

    def down(self):
        """Cuts all connections and refuses new ones, until heal()."""
        self.set(refuse=True)
        self.cut()

    def heal(self):
        """Ends every fault. The delay, rate and window stay."""
        self.command("clear")
        self.set(**dict.fromkeys(FAULTS, 0))

    def counters(self):
        """bytes_up, bytes_down, requests, connections, open, cuts and injected."""
        return self.command("counters")

    @contextmanager
    def measure(self):
        """Yields an object that holds, after the block, how much each counter grew in it."""
        before, grown = vars(self.counters()), SimpleNamespace()
        yield grown
        vars(grown).update({key: n - before[key] for key, n in vars(self.counters()).items()})

    def stop(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=10)
        assert self.process.returncode == 0, "e2bfs-linksim failed"

    def _reply(self):
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise ValueError(reply["error"])
        return SimpleNamespace(**reply)


@pytest.fixture
def links():
    """The links of a test. `mount` asks for it, so that they outlive the mounts."""
    with ExitStack() as cleanup:
        yield cleanup


@pytest.fixture
def link(request, links, mount):
    """link(server=the shared one, **settings) returns a Link to a Server or a URL.

    Its faults end before the test's mounts do, so that they can unmount.
    """
    with ExitStack() as healing:

        def start(server=None, **settings):
            server = server or request.getfixturevalue("server")
            made = Link(getattr(server, "url", server), **settings)
            links.callback(made.stop)
            healing.callback(made.heal)
            return made

        yield start
