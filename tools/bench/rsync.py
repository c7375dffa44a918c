"""rsync to its own daemon: no mount, and the one to beat on a slow link."""

from pathlib import Path

from .servers import rsync_daemon
from .system import Word, require, run
from .trial import Trial


class Daemon:
    """self.served is the directory on the server."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.served = trial.scratch / "served"
        self.served.mkdir()
        self._url = trial.reach(trial.cleanup.enter_context(rsync_daemon(self.served)))

    def url(self, name: str) -> str:
        return f"{self._url}/data/{name}"

    def place(self, source: Path, name: str) -> None:
        run("cp", source, self.served / name)

    def measure(self, *arguments: Word) -> None:
        self._trial.measure_program(require("rsync", "rsync"), *arguments)
