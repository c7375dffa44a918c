"""A job, driven through its files as a user would."""

from .support import wait_until

# Bash for a sandbox of the test's own, which prints the pids.
KILL_GUEST = """for p in /proc/[0-9]*; do
    read -r name <$p/comm && [[ $name == e2bfs-guest ]] && kill -9 ${p##*/} && echo ${p##*/} || :
done 2>/dev/null"""


class Job:
    """The job NAME in a directory of jobs. job / "stdout" is the path of a file."""

    def __init__(self, directory, name, make=True):
        self.path = directory / name
        self.trigger = "source" if directory.name == "code" else "cmd"
        if make:
            self.path.mkdir()

    def __truediv__(self, name):
        return self.path / name

    def write(self, **inputs):
        for name, content in inputs.items():
            (self / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def start(self, text, **inputs):
        self.write(**inputs, **{self.trigger: text})
        return self

    def wait(self):
        return int((self / "wait").read_text())

    def run(self, text, **inputs):
        """Returns the output of a job that must succeed."""
        __tracebackhide__ = True
        code = self.start(text, **inputs).wait()
        assert code == 0, f"exit code {code}: {self.error} {self.stderr[-2000:]}"
        return self.stdout

    def failure(self, text, **inputs):
        """Returns the error of a job that must fail."""
        __tracebackhide__ = True
        assert (self.start(text, **inputs).wait(), self.status) == (125, "failed")
        return self.error

    def await_output(self, expected):
        __tracebackhide__ = True
        wait_until(lambda: expected in self.stdout, f"{expected} in {self.path}/stdout")
        return self

    @property
    def stdout(self):
        return (self / "stdout").read_bytes()

    @property
    def stderr(self):
        return (self / "stderr").read_bytes()

    @property
    def status(self):
        return (self / "status").read_text().rstrip("\n")

    @property
    def error(self):
        return (self / "error").read_text()


def command(mnt, guest, suffix="", make=True):
    """A command whose name no other test has, and which runs in the guest's directory."""
    job = Job(mnt.path / "commands", guest.name + suffix, make)
    if make:
        job.write(cwd=guest.dir)
    return job


def until(name):
    """Bash that waits for a file, which guest.write(name, "") makes."""
    return f"until [[ -e {name} ]]; do sleep 0.05; done"


def numbers(first, last):
    """What seq prints."""
    return b"".join(b"%d\n" % number for number in range(first, last + 1))


def processes_in(guest, directory):
    """The pids whose working directory is the given one."""
    script = f"for p in /proc/[0-9]*; do [[ ! $p/cwd -ef {directory} ]] || echo ${{p##*/}}; done"
    return guest.sh(f"cd /; {script}").split()
