"""Random operations under random faults, against a model.

The model is a local directory. Every operation is done there and on the mount, and must give the
same result or the same errno. In the end the sandbox must hold the same tree. Several workers do
this at once, each in a directory of its own, so that their changes share requests.

A seed fixes each worker's operations and the order of the faults, though not how the two meet.
"""

import errno
import hashlib
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest
from harness import sh
from harness.rig import KIB, MIB, noise

OPERATIONS = int(os.environ.get("E2BFS_MODEL_OPERATIONS", 400))
SEED = int(os.environ.get("E2BFS_MODEL_SEED", 1))
WORKERS = int(os.environ.get("E2BFS_MODEL_WORKERS", 4))

NAMES = ["a", "b", "c", "d e", "-f", "$(g)'"]
NOISE = noise(3 * MIB)

DESCRIBE_TREE = """
find . -mindepth 1 | LC_ALL=C sort | while IFS= read -r path; do
    if [ -L "$path" ]; then echo "$path -> $(readlink "$path")"
    elif [ -d "$path" ]; then stat -c '%n %A' "$path"
    else echo "$(stat -c '%n %A %h' "$path") $(cksum <"$path")"
    fi
done
"""


def summary(content):
    return len(content), hashlib.sha1(content).hexdigest()


def piece(start, size):
    return NOISE[start:start + size]


# The operations. Each takes a path, and arguments that read well in a failure's message.


def write(path, mode, data):
    with open(path, mode) as file:
        file.write(piece(*data))


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(piece(*data))


def read(path, offset, size):
    with open(path, "rb") as file:
        file.seek(offset)
        return summary(file.read(size))


def edit(path, mode, steps):
    """Several steps through one descriptor."""
    seen = []
    with open(path, mode, buffering=0) as file:
        for step, offset, data in steps:
            if step == "write":
                os.pwrite(file.fileno(), piece(*data), offset)
            elif step == "read":
                seen.append(summary(os.pread(file.fileno(), data[1], offset)))
            elif step == "truncate":
                file.truncate(offset)
            elif step == "fsync":
                os.fsync(file.fileno())
            elif step == "flush":
                os.close(os.dup(file.fileno()))
        return seen, os.fstat(file.fileno()).st_size


def save(path, data):
    """As editors and rsync do."""
    draft = path.with_name("draft")
    write(draft, "wb", data)
    os.rename(draft, path)


def look(path):
    found = os.lstat(path)
    if stat.S_ISDIR(found.st_mode):
        return stat.filemode(found.st_mode), sorted(os.listdir(path))
    if stat.S_ISLNK(found.st_mode):
        return os.readlink(path)
    return stat.filemode(found.st_mode), found.st_size


def set_time(path, nanoseconds):
    os.utime(path, ns=(nanoseconds, nanoseconds))
    return os.stat(path).st_mtime_ns


def symlink(path, target):
    os.symlink(target, path)


def link(path, new):
    os.link(path, new, follow_symlinks=False)


class Worker:
    def __init__(self, seed, model, mounted):
        self.random = Random(seed)
        self.roots = (model, mounted)
        self.history = []

    def existing(self, wanted=lambda path: True):
        model = self.roots[0]
        return sorted(path.relative_to(model) for path in model.rglob("*") if wanted(path))

    def any_path(self):
        """Mostly a name in a directory that exists."""
        parents = [path for path in self.existing(os.path.isdir) if len(path.parts) < 3]
        parent = self.random.choice([Path(), *parents])
        return parent / self.random.choice(NAMES)

    def old_path(self, wanted=lambda path: True):
        """Mostly one that exists and is of the wanted kind."""
        candidates = self.existing(wanted)
        if candidates and self.random.random() < 0.9:
            return self.random.choice(candidates)
        return self.any_path()

    def size(self):
        ceiling = self.random.choices([1, 100, 10 * KIB, 200 * KIB, 2 * MIB], [5, 40, 45, 9, 1])
        return self.random.randrange(*ceiling)

    def data(self):
        return self.random.randrange(MIB), self.size()

    def steps(self):
        kinds = ["write", "write", "write", "read", "truncate", "fsync", "flush"]
        chosen = self.random.choices(kinds, k=self.random.randint(1, 5))
        return [(kind, self.size(), self.data()) for kind in chosen]

    def choose(self):
        pick, isfile = self.random.choice, os.path.isfile
        choices = [
            (8, lambda: (write, self.any_path(), pick(["wb", "wb", "xb"]), self.data())),
            (6, lambda: (write, self.old_path(isfile), "ab", self.data())),
            (4, lambda: (patch, self.old_path(isfile), self.size(), self.data())),
            (4, lambda: (edit, self.old_path(isfile), pick(["r+b", "w+b", "a+b"]), self.steps())),
            (3, lambda: (save, self.any_path(), self.data())),
            (3, lambda: (os.truncate, self.old_path(isfile), self.size())),
            (10, lambda: (read, self.old_path(isfile), pick([0, self.size()]), 4 * MIB)),
            (14, lambda: (look, self.old_path())),
            (6, lambda: (os.rename, self.old_path(), self.any_path())),
            (8, lambda: (os.unlink, self.old_path(lambda p: p.is_symlink() or p.is_file()))),
            (2, lambda: (os.mkdir, self.any_path())),
            (4, lambda: (os.rmdir, self.old_path(os.path.isdir))),
            (1, lambda: (symlink, self.any_path(), pick(NAMES))),
            (1, lambda: (link, self.old_path(isfile), self.any_path())),
            (2, lambda: (os.chmod, self.old_path(), pick([0o700, 0o750, 0o755, 0o777]))),
            (2, lambda: (set_time, self.old_path(), self.random.randrange(2 * 10**18))),
        ]
        weights, makers = zip(*choices)
        return self.random.choices(makers, weights)[0]()

    def step(self):
        operation, *arguments = self.choose()
        outcomes = []
        for root in self.roots:
            rooted = [root / a if isinstance(a, os.PathLike) else a for a in arguments]
            try:
                outcomes.append(operation(*rooted))
            except OSError as error:
                outcomes.append(errno.errorcode[error.errno])
        words = " ".join(f"<{a}>" if isinstance(a, os.PathLike) else repr(a) for a in arguments)
        self.history.append(f"{len(self.history)}: {operation.__name__} {words} = {outcomes[0]}")
        if outcomes[0] != outcomes[1]:
            pytest.fail(f"{self.story()}\nbut the mount gave {outcomes[1]}", pytrace=False)

    def story(self):
        return "\n".join([f"in {self.roots[1].name}:", *self.history[-40:]])

    def work(self, count, stop):
        try:
            while len(self.history) < count and not stop.is_set():
                self.step()
        except BaseException:
            stop.set()
            raise


def make_trouble(wire, random, stop):
    def inject():
        status, when = random.choice([(429, "before"), (502, "before"), (502, "after")])
        wire.inject(random.choice([status, "cut"]), when=when, probability=0.2, count=3)

    faults = [inject, inject, inject, wire.cut, wire.cut, wire.down, lambda: wire.set(silent=True)]
    while not stop.wait(random.uniform(0, 0.6)):
        random.choice(faults)()
        stop.wait(random.uniform(0, 0.1))
        wire.heal()


@pytest.mark.also_writeback
@pytest.mark.timeout(100 + OPERATIONS // 20)
def test_random_operations_under_random_faults(rig):
    r = rig("memory=16M", seed=SEED)
    workers = []
    for name in (f"worker{n}" for n in range(WORKERS)):
        workers.append(Worker(f"{SEED} {name}", r.local / name, r.work / name))
        for root in workers[-1].roots:
            root.mkdir()

    stop = threading.Event()
    with ThreadPoolExecutor(WORKERS + 1) as pool:
        trouble = pool.submit(make_trouble, r.wire, Random(SEED), stop)
        try:
            list(pool.map(lambda worker: worker.work(OPERATIONS // WORKERS, stop), workers))
        finally:
            stop.set()
        trouble.result()
    r.mnt.settle()

    # Emptying a file takes effect at its release, for which no caller waits.
    r.mnt.unmount()
    for worker in workers:
        model = worker.roots[0]
        arrived = r.guest.sh(f"cd {model.name}; {DESCRIBE_TREE}")
        assert arrived == sh(DESCRIBE_TREE, cwd=model), worker.story()
    faults = r.wire.counters()
    print(f"{OPERATIONS} operations, seed {SEED}: {faults}")
    assert faults.cuts + faults.injected > 0
