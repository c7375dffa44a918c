"""The filesystems that compete. Each is mounted afresh for a trial, so its caches are cold."""

import shlex
import subprocess
import urllib.parse
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from .inputs import digest, digest_script
from .servers import sftp_server
from .system import (
    Failed,
    Unavailable,
    Word,
    background,
    environment,
    expect,
    require,
    run,
    wait_until,
)
from .trial import Trial


class Mount(ABC):
    """self.work is an empty directory on the server, seen through the mount at self.path.

    place() fills it behind the mount's back, so call that before looking at it.
    """

    work: Path

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.path = trial.scratch / f"mnt{len(list(trial.scratch.glob('mnt*')))}"
        self.path.mkdir()

    @abstractmethod
    def place(self, source: Path, name: str) -> None:
        """Copies a local file or tree straight to the server."""

    @abstractmethod
    def digest(self, name: str) -> str:
        """Of what the server holds."""

    def settle(self, source: Path, name: str) -> None:
        """Returns when a copy of source that has just ended is whole on the server."""

    def copy_out(self, name: str, copy: Path) -> None:
        """Copies a large file from the server, in the way that suits this filesystem best."""
        run("cp", self.work / name, copy)

    def check(self, source: Path, name: str) -> None:
        expect(self.digest(name), digest(source), "bytes on the server")

    def _start(self, *command: Word, env: Mapping[str, str]) -> None:
        log = self.path.with_suffix(".log")
        with log.open("w") as output:
            daemon = background(*command, env=env, stdin=subprocess.DEVNULL, stderr=output)
            process = self.trial.cleanup.enter_context(daemon)
        self.pid = process.pid
        wait_until(lambda: self.path.is_mount() or process.poll() is not None, "the mount", 30)
        if process.poll() is not None:
            raise Failed(f"did not mount: {log.read_text().strip()[-300:]}")
        self.trial.cleanup.callback(subprocess.call, ["fusermount3", "-uzq", self.path])


class E2bfs(Mount):
    def __init__(self, trial: Trial, *options: str) -> None:
        super().__init__(trial)
        self.work = self.path / "files" / trial.directory.lstrip("/")
        self.writeback = "writeback" in options
        self.env = environment(E2BFS_TOKEN=trial.envd.token, XDG_STATE_HOME=str(trial.scratch))
        self.e2bctl: tuple[Word, ...] = (trial.build / "tools/e2bctl/e2bctl", "-m", self.path)
        flags = ("-o", ",".join(options)) if options else ()
        self._start(trial.build / "fs/e2bfs", "-f", *flags, trial.url, self.path, env=self.env)
        trial.envd.has_been_mounted = True
        trial.cleanup.callback(self._take_guest_rss)

    def _take_guest_rss(self) -> None:
        self.trial.guest_rss = self.trial.envd.guest_peak_rss()

    def place(self, source: Path, name: str) -> None:
        self.trial.envd.place(source, f"{self.trial.directory}/{name}")

    def digest(self, name: str) -> str:
        return self.trial.envd.shell(digest_script(f"{self.trial.directory}/{name}"))

    def settle(self, source: Path, name: str) -> None:
        if self.writeback:
            run("sync", self.path)


class SftpMount(Mount):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.work = self.path / "work"
        self.served = self.path.with_suffix(".served") / "work"
        self.served.mkdir(parents=True)
        server = trial.cleanup.enter_context(sftp_server(self.served.parent))
        self.port = urllib.parse.urlsplit(trial.reach(server)).port

    def place(self, source: Path, name: str) -> None:
        run("cp", "-a", source, self.served / name)

    def digest(self, name: str) -> str:
        return digest(self.served / name)


class Sshfs(SftpMount):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        command = (require("sshfs", "sshfs"), "-f", "-o", f"directport={self.port}")
        self._start(*command, "127.0.0.1:/data", self.path, env=environment())

    def copy_out(self, name: str, copy: Path) -> None:
        """sshfs has only as much in flight as its caller asks for, and cp asks for little."""
        run("dd", f"if={self.work / name}", f"of={copy}", "bs=16M", "iflag=direct")


class Rclone(SftpMount):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        rclone = require("rclone", "rclone 1.64 or later")
        if "--sftp-ssh" not in run(rclone, "help", "flags", "sftp"):
            raise Unavailable("rclone needs --sftp-ssh to leave out encryption: use 1.64 or later")

        # In the place of ssh, whose arguments it ignores.
        relay = trial.scratch / "relay"
        socat = shlex.quote(require("socat", "socat"))
        relay.write_text(f"exec {socat} -b 262144 - TCP:127.0.0.1:{self.port},nodelay\n")
        self._start(
            *(rclone, "mount", ":sftp:/data", self.path, "--config", ""),
            *("--sftp-ssh", f'sh "{relay}"', "--sftp-shell-type", "none"),
            *("--vfs-cache-mode", "full", "--cache-dir", trial.scratch / "cache"),
            # By default it would keep 2 MiB in flight, and start anew after 128 MiB.
            *("--sftp-chunk-size", "255k", "--vfs-read-chunk-size", "0"),
            # By default it would let five seconds pass before each upload.
            *("--vfs-write-back", "100ms"),
            env=environment(),
        )

    def settle(self, source: Path, name: str) -> None:
        """rclone uploads in the background, and gives a file its name when it is whole."""
        for file in filter(Path.is_file, (source, *source.glob("*/*"))):
            copy = self.served / name / file.relative_to(source)
            size = file.stat().st_size
            wait_until(lambda: copy.exists() and copy.stat().st_size == size, str(copy))


MOUNTS: dict[str, Callable[[Trial], Mount]] = {
    "e2bfs": E2bfs,
    "e2bfs-writeback": lambda trial: E2bfs(trial, "writeback"),
    "e2bfs-uncompressed": lambda trial: E2bfs(trial, "compress=never"),
    "sshfs": Sshfs,
    "rclone": Rclone,
}


def on_mounts(
    work: Callable[[Trial, Mount], None], *names: str
) -> dict[str, Callable[[Trial], None]]:
    """Contestants that do the same work, each on the filesystem of its name."""

    def contestant(name: str, trial: Trial) -> None:
        work(trial, MOUNTS[name](trial))

    return {name: partial(contestant, name) for name in names}
