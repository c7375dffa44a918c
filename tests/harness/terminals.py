"""A program on a real pseudo-terminal, as a person would sit before it."""

import fcntl
import os
import select
import subprocess
import termios
import time
from contextlib import suppress

PATIENCE_SECONDS = 30


class Terminal:
    def __init__(self, words, size=(80, 24), **options):
        self.master, self.slave = os.openpty()
        self.resize(*size)
        self.settings = termios.tcgetattr(self.slave)
        self.shown = b""
        self._seen = 0
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = subprocess.Popen(["setsid", "--ctty", *words], **streams, **options)

    def resize(self, columns, rows):
        size = rows.to_bytes(2, "little") + columns.to_bytes(2, "little") + bytes(4)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, size)

    @property
    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.settings

    def read(self, seconds):
        if select.select([self.master], [], [], seconds)[0]:
            self.shown += os.read(self.master, 65536)
            return True
        return False

    def expect(self, text):
        """Waits for the text, past all that was expected before. Returns what came between."""
        __tracebackhide__ = True
        wanted, give_up = text.encode(), time.monotonic() + PATIENCE_SECONDS
        searched = self._seen
        while (at := self.shown.find(wanted, searched)) < 0:
            assert time.monotonic() < give_up, f"no {wanted!r} in {self.shown[-2000:]!r}"
            searched, ended = max(self._seen, len(self.shown) - len(wanted)), self.process.poll()
            assert self.read(0.1) or ended is None, f"it has ended: {self.shown[-2000:]!r}"
        start, self._seen = self._seen, at + len(wanted)
        return self.shown[start:at]

    def type(self, keys, then=None):
        __tracebackhide__ = True
        left = keys.encode()
        while left:
            left = left[os.write(self.master, left) :]  # noqa: E203
        return then and self.expect(then)

    def finish(self):
        """Returns the exit code, and fails unless the terminal is as it was."""
        __tracebackhide__ = True
        give_up = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None:
            assert time.monotonic() < give_up, f"it does not end: {self.shown[-2000:]!r}"
            self.read(0.02)
        while self.read(0):
            pass
        assert self.is_restored
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        for descriptor in (self.master, self.slave):
            with suppress(OSError):
                os.close(descriptor)
