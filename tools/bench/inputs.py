"""Local files to copy, made once a run and the same in every run."""

import os
import shlex
import struct
from pathlib import Path
from random import Random

from .system import KIB, MIB, shell

SMALL_FILE = 4 * KIB
# Long past and in whole seconds, so that every contestant can keep it.
MODIFIED = 1_700_000_000


def digest_script(path: str | Path) -> str:
    """A script that sums up the bytes of a file, or the names and bytes of a tree."""
    quoted = shlex.quote(str(path))
    return (
        f"if [ -d {quoted} ]; then cd {quoted}; find . -type f -exec cksum {{}} + | LC_ALL=C sort"
        f" | cksum; else cksum <{quoted}; fi"
    )


def digest(path: Path) -> str:
    return shell(digest_script(path))


class Inputs:
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir()

    def file(self, size: int) -> Path:
        """A file that does not compress, and in which no mebibyte is like another."""
        path = self.root / f"file-{size}"
        if not path.exists():
            noise = Random(size).randbytes(MIB)
            with path.open("wb") as file:
                for offset in range(0, size, MIB):
                    file.write((struct.pack("Q", offset) + noise)[: min(MIB, size - offset)])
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
