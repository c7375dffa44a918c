"""Local files to copy, made once a run and the same in every run."""

import os
import shlex
from pathlib import Path
from random import Random

from .system import KIB, shell

SMALL_FILE = 4 * KIB
# Long past and in whole seconds, so that every contestant can keep it.
MODIFIED = 1_700_000_000
EDIT = 100_000
ROWS_AT_ONCE = 1000
REGIONS = ("north", "south", "east", "west", "central")
STATES = ("delivered", "returned", "pending", "cancelled")


def digest_script(path: str | Path) -> str:
    """A script that sums up the bytes of a file, or the names and bytes of a tree."""
    quoted = shlex.quote(str(path))
    return (
        f"if [ -d {quoted} ]; then cd {quoted}; find . -type f -exec cksum {{}} + | LC_ALL=C sort"
        f" | cksum; else cksum <{quoted}; fi"
    )


def digest(path: Path) -> str:
    return shell(digest_script(path))


def sale(number: int, random: Random) -> str:
    bits = random.getrandbits(64)
    day = f"2026-{1 + bits % 12:02}-{1 + (bits >> 8) % 28:02}"
    customer, price = f"customer-{(bits >> 16) % 50_000}", (bits >> 36) % 100_000 / 100
    return f"{number},{day},{customer},{REGIONS[bits % 5]},{price:.2f},{STATES[bits >> 62]}\n"


class Inputs:
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir()

    def file(self, size: int, seed: int = 0) -> Path:
        """A file that does not compress, and has no piece in common with any other."""
        path = self.root / f"file-{size}-{seed}"
        if not path.exists():
            # A cipher is several times quicker than Python's generator.
            key = f"{size:016x}{seed:016x}"
            script = 'head -c "$1" /dev/zero | openssl enc -aes-128-ctr -K "$2" -iv "$2" >"$3"'
            shell(script, str(size), key, path)
        return path

    def edited(self, size: int) -> Path:
        """The file of that size, with three patches and an insertion."""
        path = self.root / f"edited-{size}"
        if not path.exists():
            content, random = bytearray(self.file(size).read_bytes()), Random(0)
            length = min(EDIT, size // 100)
            for offset in (size // 7, size // 2 + 1, size * 7 // 8 + 3):
                content[offset:offset + length] = random.randbytes(length)
            content[size // 3:size // 3] = random.randbytes(length)
            path.write_bytes(content)
            os.utime(path, (MODIFIED, MODIFIED))
        return path

    def table(self, size: int) -> Path:
        """A CSV file of sales, which gzip's fastest level packs about three times."""
        path = self.root / f"table-{size}.csv"
        if not path.exists():
            random = Random(size)
            with path.open("w") as file:
                for first in range(0, size, ROWS_AT_ONCE):
                    file.write("".join(sale(first + n, random) for n in range(ROWS_AT_ONCE)))
                    if file.tell() >= size:
                        break
                file.truncate(size)
        return path

    def tree(self, files: int, per_directory: int = 20, size: int = SMALL_FILE) -> Path:
        """Directories of small files that do not compress."""
        root = self.root / f"tree-{files}-{per_directory}-{size}"
        if not root.exists():
            random = Random(files)
            for number in range(files):
                path = root / f"d{number // per_directory:04}" / f"f{number:06}"
                if number % per_directory == 0:
                    path.parent.mkdir(parents=True)
                path.write_bytes(random.randbytes(size))
                os.utime(path, (MODIFIED, MODIFIED))
            for directory in (*root.iterdir(), root):
                os.utime(directory, (MODIFIED, MODIFIED))
        return root
