"""The files of the two-sided model test, and the program that changes them in the sandbox.

Content says where it belongs, so that any reader can tell whether it is a version that existed:

    a document  is a prefix of the stream that its first line names, cut at one of its lengths
    a log       is whole records, each with a name that is used once
    the ledger  has a slot for each writer, which holds one such record

This file also runs by itself, in the sandbox, so it uses nothing but Python's own library.
"""

import functools
import hashlib
import itertools
import os
import sys
import time
from contextlib import contextmanager, suppress
from random import Random

RECORD = 32
PAGE = 4096
DOCUMENTS = [f"documents/{name}" for name in [*"abcdefghij", "k l", "-m"]]
LOGS = ["logs/a", "logs/b"]
# The sandbox keeps moving each of these between its two names.
LEDGERS = ["ledger", "ledger.moved"]
DRAWERS = ["drawer", "drawer.moved"]
# Only streams with this mark grow in place, where a reader may meet a write that is half done.
GROWING = "+"


def record(name):
    return f"{name} {hashlib.sha1(name.encode()).hexdigest()}"[: RECORD - 1].encode() + b"\n"


def name_of(data):
    """The name in a record, or None if it is not one."""
    name = data.split(b" ")[0].decode("latin-1")
    return name if data == record(name) else None


def lengths(name):
    """Odd, so that none ends with a page."""
    pick = Random(name)
    ceiling = pick.choices([300, 20_000, 400_000, 3_000_000], [45, 45, 9, 1])[0]
    return sorted(pick.randrange(RECORD, ceiling) | 1 for _ in range(4))


@functools.lru_cache(64)
def stream(name):
    return record(name) + Random(name).randbytes(lengths(name)[-1] - RECORD)


def document(name, pick):
    return stream(name)[: pick.choice(lengths(name))]


def flaw_in_document(content):
    if not content:
        return None
    name = name_of(content[:RECORD])
    if not name:
        return f"{len(content)} bytes that start with {content[:RECORD]}"
    if not stream(name).startswith(content):
        good = len(os.path.commonprefix([content, stream(name)]))
        return f"{name} for {good} of {len(content)} bytes, and then {content[good:good + 8]}"
    half_written = name.endswith(GROWING) and len(content) % PAGE == 0
    if len(content) not in lengths(name) and not half_written:
        return f"{len(content)} bytes of {name}, whose lengths are {lengths(name)}"
    return None


def names_in_log(content):
    return [name_of(content[at:at + RECORD]) for at in range(0, len(content), RECORD)]


def flaw_in_log(content):
    names = names_in_log(content)
    if None in names:
        at = names.index(None) * RECORD
        return f"{content[at:at + RECORD]} at {at} of {len(content)} bytes"
    return None if len(set(names)) == len(names) else "a record twice"


@contextmanager
def opened(path, flags):
    file = os.open(path, flags, 0o644)
    try:
        yield file
    finally:
        os.close(file)


class Agent:
    """Prints the name of each record that it appends to a log."""

    def __init__(self, seed):
        self.pick = Random(seed)
        self.names = (f"agent.{n}" for n in itertools.count())

    def any_document(self):
        return self.pick.choice(DOCUMENTS)

    def rewrite(self, path=None):
        with opened(path or self.any_document(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            os.write(file, document(next(self.names) + GROWING, self.pick))

    def recreate(self):
        path = self.any_document()
        os.unlink(path)
        self.rewrite(path)

    def replace(self, path=None):
        with opened("documents/.agent", os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            os.write(file, document(next(self.names), self.pick))
        os.rename("documents/.agent", path or self.any_document())

    def rename(self):
        os.rename(self.any_document(), self.any_document())

    def resize(self):
        with opened(self.any_document(), os.O_RDWR) as file:
            name, size = name_of(os.read(file, RECORD)), os.fstat(file).st_size
            if not name:
                return
            length = self.pick.choice(lengths(name))
            if length < size:
                os.ftruncate(file, length)
            elif name.endswith(GROWING):
                os.pwrite(file, stream(name)[size:length], size)

    def append(self):
        with opened(self.pick.choice(LOGS), os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
            name = next(self.names)
            os.write(file, record(name))
        print(name)

    def rotate(self):
        log = self.pick.choice(LOGS)
        os.rename(log, f"{log}.{next(self.names)}")

    def move(self):
        one, other = self.pick.choice([LEDGERS, DRAWERS])
        os.rename(*((one, other) if os.path.exists(one) else (other, one)))

    def prepare(self, slots):
        for directory in ("documents", "logs", DRAWERS[0]):
            os.mkdir(directory)
        for path in DOCUMENTS:
            self.replace(path)
        with opened(LEDGERS[0], os.O_WRONLY | os.O_CREAT) as file:
            os.write(file, record("unused") * slots)

    def work(self, stop):
        weights = {
            self.rewrite: 4,
            self.recreate: 2,
            self.replace: 3,
            self.rename: 1,
            self.resize: 6,
            self.append: 6,
            self.rotate: 1,
            self.move: 1,
        }
        while not os.path.exists(stop):
            with suppress(FileNotFoundError):
                self.pick.choices(list(weights), list(weights.values()))[0]()
            # Bursts, and lulls in which caches fill.
            time.sleep(self.pick.choices([0, 0.01, 0.1], [40, 55, 5])[0])


if __name__ == "__main__":
    agent = Agent(sys.argv[1])
    agent.prepare(int(sys.argv[2]))
    print("ready")
    agent.work(os.environ["STOP"])
