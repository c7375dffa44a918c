"""Random operations on shared names, through two mounts, while the sandbox changes the same files.

Every read must give a version that existed, or an error, and no acknowledged write may be lost.
harness/two_sided.py says how content shows that. A seed fixes what each side would do, though not
how they meet.
"""

import errno
import itertools
import os
import subprocess
import tarfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from random import Random

import pytest

from harness import run, two_sided, wait_until
from harness.sides import background, python
from harness.two_sided import DOCUMENTS, DRAWERS, LEDGERS, LOGS, RECORD, opened, record

OPERATIONS = int(os.environ.get("E2BFS_MODEL_OPERATIONS", 1200))
SEED = int(os.environ.get("E2BFS_MODEL_SEED", 1))
WORKERS = int(os.environ.get("E2BFS_MODEL_WORKERS", 4))

# What losing a race may give.
RACES = {errno.ENOENT, errno.ESTALE}
APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
OVERWRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class Side:
    """One mount. As on a local disk, its own readers see an overwrite while it is under way."""

    def __init__(self, work):
        self.work = work
        self.overwriting = threading.Lock()
        self.overwritten_at = {}


class Pass:
    """A read of a file from its start to its end, with other operations in between."""

    def __init__(self, side, name):
        self.side, self.name = side, name
        self.started = time.monotonic()
        self.file = open(side.work / name, "rb", buffering=0)
        self.number = None
        self.content = b""

    def advance(self, size):
        """Returns False at the end."""
        self.number = self.number or os.fstat(self.file.fileno()).st_ino
        more = self.file.read(size)
        self.content += more
        return bool(more)

    def flaw(self):
        if self.name in LOGS:
            return two_sided.flaw_in_log(self.content)
        with self.side.overwriting:
            if self.side.overwritten_at.get(self.number, 0) > self.started:
                return None
        return two_sided.flaw_in_document(self.content)


class Worker:
    def __init__(self, slot, side):
        self.slot, self.side = slot, side
        self.pick = Random(f"{SEED} {slot}")
        self.names = (f"w{slot}.{n}" for n in itertools.count())
        self.history = deque(maxlen=20)
        self.outcomes = Counter()
        self.passes = []
        self.held = {}
        # What the sandbox must have in the end.
        self.appended, self.entry, self.saved = [], "unused", None

    def path(self, names):
        return self.side.work / self.pick.choice(names)

    def fail(self, what):
        pytest.fail("\n".join([f"worker {self.slot}:", *self.history, what]), pytrace=False)

    def hold(self, names, flags):
        """A descriptor that stays open over many operations."""
        if names[0] not in self.held:
            self.held[names[0]] = os.open(self.path(names), flags, 0o644)
        return self.held[names[0]]

    # The operations that may lose a race.

    def look(self):
        path = self.path(DOCUMENTS + LOGS + LEDGERS)
        self.history.append(f"  {path.name} has {path.stat().st_size} bytes")

    def list(self):
        names = os.listdir(self.path(["documents", "."]))
        assert len(set(names)) == len(names), names

    def start_reading(self):
        self.passes.append(Pass(self.side, self.pick.choice(DOCUMENTS + LOGS)))
        self.read_on(1 if len(self.passes) < 4 else None)

    def read_whole(self):
        self.passes.insert(0, Pass(self.side, self.pick.choice(DOCUMENTS + LOGS)))
        self.read_on(None)

    def read_on(self, steps=2):
        if not self.passes:
            return
        reading = self.passes.pop(0)
        with closing_on_error(reading.file):
            for _ in range(steps) if steps else itertools.count():
                if not reading.advance(self.pick.choice([100, 5000, 131072, 131072, 1 << 20])):
                    break
            else:
                self.passes.append(reading)
                return
        reading.file.close()
        if flaw := reading.flaw():
            self.fail(f"{reading.name} gave {flaw}")
        self.outcomes["versions read"] += bool(reading.content)

    def overwrite(self):
        content, number = two_sided.document(next(self.names), self.pick), None
        with self.side.overwriting:
            try:
                with opened(self.path(DOCUMENTS), OVERWRITE) as file:
                    number = os.fstat(file).st_ino
                    os.write(file, content)
            finally:
                self.side.overwritten_at[number] = time.monotonic()

    def save(self):
        draft = self.side.work / f"documents/.{self.slot}"
        draft.write_bytes(two_sided.document(next(self.names), self.pick))
        draft.rename(self.path(DOCUMENTS))

    def rename(self):
        # With writeback, a rename that loses its race stops its own session's later changes.
        names = self.path(DOCUMENTS), self.path(DOCUMENTS)
        subprocess.run(["mv", "-T", *names], start_new_session=True, stderr=subprocess.DEVNULL)

    def remove(self):
        self.path(DOCUMENTS).unlink()

    # Those that can lose one only in opening. What is open stays what it was.

    def append(self):
        name = next(self.names)
        file = os.open(self.path(LOGS), APPEND, 0o644)
        with self.sure():
            os.write(file, record(name))
            os.close(file)
        self.appended.append(name)

    def append_to_held(self):
        file, name = self.hold(LOGS, APPEND), next(self.names)
        with self.sure():
            os.write(file, record(name))
        self.appended.append(name)

    def enter_in_ledger(self):
        file, name = self.hold(LEDGERS, os.O_RDWR), next(self.names)
        with self.sure():
            os.pwrite(file, record(name), self.slot * RECORD)
        self.entry = name

    def check_ledger(self):
        found = os.pread(self.hold(LEDGERS, os.O_RDWR), RECORD, self.slot * RECORD)
        if found != record(self.entry):
            self.fail(f"the ledger has {found} in place of {self.entry}")

    def save_in_drawer(self):
        drawer, name = self.hold(DRAWERS, os.O_RDONLY), next(self.names)
        content = two_sided.document(name, self.pick)
        file = os.open(str(self.slot), OVERWRITE, 0o644, dir_fd=drawer)
        with self.sure():
            os.write(file, content)
            os.close(file)
        self.saved = content

    def let_go(self):
        if self.held:
            with self.sure():
                os.close(self.held.pop(self.pick.choice(sorted(self.held))))

    def sync(self):
        with opened(self.side.work, os.O_RDONLY) as directory:
            os.fsync(directory)

    @contextmanager
    def sure(self):
        try:
            yield
        except OSError as error:
            self.fail(f"a descriptor that was open gave {error}")

    def work(self, count, stop):
        weights = {
            self.look: 20,
            self.list: 4,
            self.start_reading: 10,
            self.read_on: 14,
            self.read_whole: 18,
            self.overwrite: 3,
            self.save: 3,
            self.rename: 0.5,
            self.remove: 0.5,
            self.append: 4,
            self.append_to_held: 6,
            self.enter_in_ledger: 4,
            self.check_ledger: 4,
            self.save_in_drawer: 2,
            self.let_go: 2,
            self.sync: 1,
        }
        try:
            for operation in self.pick.choices(list(weights), list(weights.values()), k=count):
                if not stop.is_set():
                    self.step(operation)
            while self.held:
                self.let_go()
        except BaseException:
            stop.set()
            raise
        finally:
            for reading in self.passes:
                reading.file.close()
            for file in self.held.values():
                with suppress(OSError):
                    os.close(file)

    def step(self, operation):
        self.history.append(operation.__name__)
        try:
            operation()
            self.outcomes["done"] += 1
        except OSError as error:
            self.history.append(f"  {error}")
            if error.errno not in RACES:
                self.fail("which no race explains")
            self.outcomes[errno.errorcode[error.errno]] += 1


@contextmanager
def closing_on_error(file):
    try:
        yield
    except OSError:
        file.close()
        raise


def files_in(guest):
    with tarfile.open(fileobj=BytesIO(guest.run("tar -c *").stdout)) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def assert_nothing_lost(files, workers, agents_records):
    logs = b"".join(content for name, content in files.items() if name.startswith("logs/"))
    acknowledged = agents_records + [name for worker in workers for name in worker.appended]
    found = Counter(two_sided.names_in_log(logs))
    assert not Counter(acknowledged) - found, "these records were lost"
    assert not found - Counter(acknowledged), "these records were doubled or made up"

    (ledger,) = [files[name] for name in LEDGERS if name in files]
    assert two_sided.names_in_log(ledger) == [worker.entry for worker in workers]

    saves = {Path(name).name: files[name] for name in files if name.startswith(DRAWERS[0])}
    wanted = {str(worker.slot): worker.saved for worker in workers if worker.saved}
    assert [name for name in saves | wanted if saves.get(name) != wanted.get(name)] == []

    flaws = [two_sided.flaw_in_document(files.get(name, b"")) for name in DOCUMENTS]
    assert not any(flaws), flaws


def shows(work, files):
    with suppress(OSError):
        paths = [path for path in work.rglob("*") if path.is_file()]
        return files == {str(path.relative_to(work)): path.read_bytes() for path in paths}


@pytest.mark.also_writeback
@pytest.mark.also_dormice
@pytest.mark.timeout(100 + OPERATIONS // 20)
def test_two_mounts_and_the_sandbox_change_the_same_files(rig, guest):
    rigs = [rig("memory=16M"), rig("memory=16M", "cache_timeout=0.1")]
    sides = [Side(r.work) for r in rigs]
    workers = [Worker(slot, sides[slot % 2]) for slot in range(WORKERS)]
    stop = threading.Event()

    program = python(Path(two_sided.__file__).read_text(), SEED, WORKERS)
    with background(guest, program) as agent, ThreadPoolExecutor(WORKERS) as pool:
        agent.wait_for("ready")
        rigs[1].wire.set(cut_every=2)
        list(pool.map(lambda worker: worker.work(OPERATIONS // WORKERS, stop), workers))
        rigs[1].wire.heal()
        for r in rigs:
            # This may report a rename or a removal that lost its race.
            run("sync", r.mnt.path, check=False)
        agents_records = agent.stop().split()[1:]

    wait_until(lambda: not guest.sh("find . -name '.e2bfs-*'"), "staging files to go")
    files = files_in(guest)
    assert_nothing_lost(files, workers, agents_records)
    for side in sides:
        wait_until(lambda: shows(side.work, files), "a mount to agree with the sandbox", 20, 0.5)

    outcomes = sum((worker.outcomes for worker in workers), Counter())
    print(f"{OPERATIONS} operations, seed {SEED}: {dict(outcomes)}")
    # Errors are allowed, but must not be how the test is passed.
    assert outcomes["done"] > OPERATIONS * 0.6 and outcomes["versions read"] > OPERATIONS * 0.1
