"""The double for builds, with MinIO, for the benchmark: python3 -m harness.serve_builds DIRECTORY

It prints its E2B_* variables as a line of JSON. When its input ends, it prints the size of each
archive of the last build, and unpacks them in DIRECTORY/unpacked.
"""

import json
import signal
import sys
from pathlib import Path

from .builds import Builder, running_minio
from .cloud import Cloud


def main(directory: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that MinIO is stopped too.
    with running_minio(directory) as store:
        builder = Builder(Cloud(), store)
        print(json.dumps(builder.env), flush=True)
        sys.stdin.read()
        for files_hash in builder.builds[-1].hashes if builder.builds else ():
            builder.unpack(files_hash, directory / "unpacked")
            print(store.size(builder.key(files_hash)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
