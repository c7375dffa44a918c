"""Starting and stopping e2bfs-sandbox, and what it says when it cannot start."""

import os
import re
import secrets
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import SANDBOX, Guest, Server, require_program, run, wait_until
from wire import fetch

TOKEN = {"PATH": os.environ["PATH"], "E2BFS_TOKEN": "secret"}


@pytest.fixture
def launch(tmp_path):
    """Starts a sandbox with nothing but the given options, and returns it with its process."""
    require_program("bwrap")
    with ExitStack() as cleanup:

        def start(*options, port=0, wrapper=(), env=TOKEN):
            command = [*wrapper, SANDBOX, "--home", tmp_path, "--port", str(port), *options]
            process = subprocess.Popen(command, env=env, stdin=-1, stdout=-1, text=True)
            cleanup.enter_context(process)
            cleanup.callback(process.terminate)
            line = process.stdout.readline()
            assert re.fullmatch(r"listening on http://127\.0\.0\.1:\d+\n", line)
            return Server(line.split()[-1], "secret"), process

        yield start


def is_running(mark):
    for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark.encode() in cmdline.read_bytes():
                return True
    return False


def leave_a_daemon(server):
    mark = secrets.token_hex(8)
    Guest(server).sh(f"(trap '' TERM; exec -a {mark} sleep 100) &>/dev/null &")
    wait_until(lambda: is_running(mark))
    return mark


def scratch_of(server):
    mark = secrets.token_hex(8)
    Guest(server).sh(f"mkdir -p /tmp/{mark}/closed; touch /tmp/{mark}/closed/f; chmod 0 /tmp/*/*")
    (found,) = Path("/var/tmp").glob(f"e2bfs-sandbox.*/tmp/{mark}")
    return found.parents[1]


@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "stdin"])
def test_stopping_leaves_nothing(launch, tmp_path, how):
    server, process = launch("--exit-with-stdin")
    mark, scratch = leave_a_daemon(server), scratch_of(server)
    if how == "stdin":
        process.stdin.close()
    else:
        process.send_signal(signal.Signals[how])
    assert process.wait() == 0
    assert process.stdout.read() == ""
    assert not is_running(mark)
    assert not scratch.exists()
    assert not list(tmp_path.iterdir())


def test_after_sigkill_the_next_run_takes_the_port_and_sweeps_up(launch):
    bystander = scratch_of(launch()[0])
    server, process = launch()
    mark, scratch = leave_a_daemon(server), scratch_of(server)
    process.kill()
    process.wait()

    server, _ = launch(port=server.port)
    assert fetch(server, "GET", "/health") == (204, b"")
    wait_until(lambda: not is_running(mark) and not scratch.exists(), "the leftovers to go")
    assert bystander.exists()


def test_a_chosen_scratch_is_kept(launch, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("kept") / "not yet there"
    server, process = launch("--scratch", scratch)
    Guest(server).sh("echo 1 >/tmp/a; echo 2 >/var/tmp/a")
    process.terminate()
    process.wait()
    assert Guest(launch("--scratch", scratch)[0]).sh("cat /tmp/a /var/tmp/a") == "1\n2\n"


def test_commands_inherit_no_ignored_signal_umask_or_descriptor(launch):
    careless = ["bash", "-c", "trap '' INT QUIT HUP CHLD; umask 77; exec 0<&- 9</ \"$@\"", "-"]
    guest = Guest(launch(wrapper=careless)[0])
    masks = guest.sh("exec grep -E '^Sig(Ign|Blk)' /proc/self/status")
    assert masks.split()[1::2] == ["0" * 16] * 2
    assert guest.sh("umask; ls /proc/$$/fd; true").split() == ["0022", "0", "1", "2"]


def test_white_space_around_the_token_is_dropped(launch):
    server, _ = launch(env={**TOKEN, "E2BFS_TOKEN": " secret\r\n"})
    assert Guest(server).sh("echo in") == "in\n"


def refusal(*arguments, wrapper=(), **variables):
    done = run(*wrapper, SANDBOX, *arguments, env={**TOKEN, **variables}, check=False)
    assert done.returncode in (1, 2)
    assert done.stdout == ""
    assert re.fullmatch(r"e2bfs-sandbox: [^\n]+\n", done.stderr)
    return done.stderr


@pytest.mark.parametrize(
    "arguments, named",
    [
        ([], "--home DIR"),
        (["--home"], "--home needs a value"),
        (["--home", "/no/such\n"], "/no/such\\x0a"),
        (["--home", "/dev/null"], "not a directory"),
        (["--home", ".", "--port", "65536"], "65536"),
        (["--home", ".", "--colour"], "--colour"),
        (["--home", ".", "stray"], "stray"),
        (["--home", ".", "--dialect", "mice"], "envd or dormice"),
        (["--home", ".", "--noexec", "/usr"], "/dev/shm, not '/usr'"),
        (["--home", ".", "--port", "0", "--scratch", "/dev/null/x"], "--scratch"),
    ],
)
def test_bad_arguments(arguments, named):
    assert named in refusal(*arguments)


def test_no_token(tmp_path):
    assert "E2BFS_TOKEN" in refusal("--home", tmp_path, E2BFS_TOKEN="")


def test_no_bubblewrap(tmp_path):
    assert "install" in refusal("--home", tmp_path, "--port", "0", PATH=str(tmp_path))


def test_user_namespaces_refused(tmp_path):
    script = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    none_allowed = [require_program("unshare"), "--map-root-user", "sh", "-c", script, "-"]
    assert "user namespaces" in refusal("--home", tmp_path, "--port", "0", wrapper=none_allowed)


def test_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}" in refusal("--home", tmp_path, "--port", port)


def test_help_and_version():
    assert "--home DIR" in run(SANDBOX, "--help").stdout
    assert re.fullmatch(r"e2bfs-sandbox [\d.]+\n", run(SANDBOX, "--version").stdout)
