"""Programs that run beside a test, on either side of the link."""

import os
import secrets
import shlex
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from .guest import Guest, quote
from .support import run, wait_until

# Such a program is asked to end, and is not killed, as it may be in a call to the mount.
PRELUDE = """
export LC_ALL=C
stopping() { [[ -e $STOP ]]; }
until_stopped() { until stopping; do sleep 0.05; done; }
"""
LAUNCH = """
export STOP={notes}/stop
mkdir -p {notes}
: >{notes}/output
(setsid bash -ec {script} >{notes}/output 2>&1 && echo 0 || echo $?) >{notes}/code 2>&1 </dev/null &
"""


def shell(side, script, check=True):
    """Runs bash in a Guest's directory or a local one. The outputs are bytes."""
    __tracebackhide__ = True
    script = f"export LC_ALL=C; {script}"
    if isinstance(side, Guest):
        return side.run(script, check)
    return run("bash", "-c", script, cwd=side, check=check, text=False)


def python(source, *arguments):
    """The bash that runs a Python program."""
    return shlex.join(["/usr/bin/python3", "-uSc", source, *map(str, arguments)])


class Background:
    """A script that has been started. It may use `stopping`, `until_stopped` and $STOP."""

    def __init__(self, side, script):
        self._side = side if isinstance(side, Guest) else Path("/")
        parent = "/tmp" if isinstance(side, Guest) else tempfile.gettempdir()
        self._notes = f"{parent}/background-{secrets.token_hex(6)}"
        shell(side, LAUNCH.format(notes=self._notes, script=shlex.quote(PRELUDE + script)))

    def _note(self, name):
        read = self._side.read if isinstance(self._side, Guest) else lambda p: Path(p).read_bytes()
        with suppress(FileNotFoundError):
            return os.fsdecode(read(f"{self._notes}/{name}"))
        return ""

    @property
    def output(self):
        return self._note("output")

    @property
    def ended(self):
        return bool(self._note("code"))

    def wait_for(self, text, timeout=20):
        __tracebackhide__ = True
        wait_until(lambda: text in self.output or self.ended, repr(text), timeout)
        assert text in self.output

    def wait(self, timeout=50):
        """Returns the output of a script that must succeed."""
        __tracebackhide__ = True
        wait_until(lambda: self.ended, "a script to end", timeout, interval=0.1)
        assert self._note("code") == "0\n", self.output[-2000:]
        return self.output

    def stop(self):
        __tracebackhide__ = True
        shell(self._side, f": >{self._notes}/stop")
        return self.wait()

    def close(self):
        shell(self._side, f": >{self._notes}/stop")
        wait_until(lambda: self.ended, "a script to stop", timeout=40)
        shell(self._side, f"rm -r {self._notes}")


@contextmanager
def background(side, script):
    started = Background(side, script)
    try:
        yield started
    finally:
        started.close()


@contextmanager
def inotifywait(side, *arguments):
    """Yields a function that gives the (event, path) pairs heard so far."""
    words = " ".join(map(quote, arguments))
    script = f"inotifywait -m --format '>%e %w%f' {words} & until_stopped; kill $!"

    def heard():
        lines = [line[1:].split(" ", 1) for line in watcher.output.splitlines() if line[0] == ">"]
        return [(kind, os.path.normpath(path)) for all, path in lines for kind in all.split(",")]

    with background(side, script) as watcher:
        watcher.wait_for("Watches established")
        yield heard


@contextmanager
def conversing(*command, **options):
    """A local program that the test steers through pipes. It must end when they close."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["env", "LC_ALL=C", *command], **pipes, **options) as process:
        yield process


def identity(path):
    """What tells one state of a name from the next, or None if there is no such name."""
    with suppress(FileNotFoundError):
        found = os.lstat(path)
        return found.st_ino, found.st_size, found.st_mtime_ns


@contextmanager
def noticed(path):
    """After the block, waits until the mount shows that the block has changed path."""
    before = identity(path)
    yield
    wait_until(lambda: identity(path) != before, f"the mount to show the change of {path.name}")
