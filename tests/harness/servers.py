"""The envd servers that tests talk to."""

import os
import re
import secrets
import signal
import subprocess
import urllib.parse
from contextlib import suppress

from .guest import Guest
from .support import (
    SANDBOX,
    assert_no_sanitizer_report,
    private_environment,
    read_log,
    require_program,
    wait_until,
)

WRITABLE_PLACES = ("/home/user", "/root", "/tmp", "/var/tmp", "/dev/shm")
# Debian gives these IDs to nobody. Processes are counted by ID, so each worker needs its own.
SPARE_ID = 65000 + os.getpid() % 533


def on_a_small_disk(directory, size, inodes=None):
    """A wrapper under which the directory is a tmpfs that holds an empty `home`."""
    namespaces = ["--mount"] + ["--map-root-user"] * (os.geteuid() != 0)
    options = f"size={size}" + f",nr_inodes={inodes}" * bool(inodes)
    script = f'mount -t tmpfs -o {options} small "$0" && mkdir "$0/home" && exec "$@"'
    return [require_program("unshare"), *namespaces, "sh", "-c", script, directory]


class Server:
    """Any envd that has an account named user."""

    def __init__(self, url, token):
        self.url = url
        self.token = token

    @property
    def port(self):
        return urllib.parse.urlsplit(self.url).port

    def url_at(self, port):
        """The URL of this server as reached through a proxy on that loopback port."""
        return urllib.parse.urlsplit(self.url)._replace(netloc=f"127.0.0.1:{port}").geturl()

    def guest(self, user="user"):
        """A client that works in a new, empty directory under the user's home."""
        script = f"cd; mkdir test-{secrets.token_hex(6)}; cd $_; pwd"
        return Guest(self, Guest(self, user=user).sh(script).rstrip("\n"), user)


class Sandbox(Server):
    """An e2bfs-sandbox. It keeps its port, token and files when it is started again.

    wrapper is a command to run it under, one that mounts a small disk on its home say.
    """

    def __init__(self, root, *arguments, home=None, scratch=None, wrapper=(), token=None):
        super().__init__(None, token or secrets.token_hex(16))
        require_program("bwrap")
        self.home = home or root / "home"
        self.scratch = scratch or root / "scratch"
        for directory in (self.home, self.scratch):
            directory.mkdir(parents=True, exist_ok=True)
        self.process = None
        self._command = [*wrapper, SANDBOX, "--home", self.home, "--scratch", self.scratch]
        self._command += arguments
        self._env = {**private_environment(root / "caller"), "E2BFS_TOKEN": self.token}
        self._log = root / "log"

    def log(self):
        return read_log(self._log)

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*self._command, "--port", str(self.port if self.url else 0)],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.url = wait_until(self._announced_url, "e2bfs-sandbox to listen")
        return self

    def stop(self, how=signal.SIGTERM):
        """Ends the server, and with it every process in the sandbox."""
        if not self.process:
            return
        process, self.process = self.process, None
        process.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        assert_no_sanitizer_report("e2bfs-sandbox", self.log())

    def restart(self):
        self.stop()
        self.start()

    def _announced_url(self):
        assert self.process.poll() is None, f"e2bfs-sandbox did not start: {self.log()}"
        announcement = re.search(r"^listening on (\S+)\n", self.log(), re.MULTILINE)
        return announcement and announcement[1]
