"""What commands can see and do, whoever started the sandbox."""

import os
import shutil
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import SANDBOX, Guest, Sandbox, require, require_program

NOBODY = 65534


def require_root():
    require(os.geteuid() == 0, "only root can start a sandbox for somebody else")


@pytest.fixture(scope="module", params=["caller", "ordinary user", "root for an ordinary user"])
def sandbox(request):
    """In the last two, the home is nobody's."""
    with ExitStack() as cleanup:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        wrapper = ()
        if request.param == "ordinary user":
            # It runs a copy, since the build directory may be closed to nobody.
            wrapper = [require_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}"]
            wrapper += ["--clear-groups", "sh", "-c", 'shift; exec "$0" "$@"']
            wrapper += [shutil.copy(SANDBOX, root)]
        server = Sandbox(root, wrapper=wrapper)
        if request.param != "caller":
            require_root()
            for directory in (root, server.home, server.scratch):
                os.chown(directory, NOBODY, NOBODY)
        server.has_root = os.geteuid() == 0 and not wrapper
        cleanup.callback(server.stop)
        yield server.start()


def test_the_account(sandbox):
    report = Guest(sandbox).sh("id; pwd; grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status")
    lines = report.splitlines()
    assert lines[0].startswith("uid=1000(user) gid=1000(user)")
    assert lines[1] == "/home/user"
    assert [int(line.split()[1], 16) for line in lines[2:]] == [0] * 4


def test_new_files_belong_to_the_owner_of_the_home(sandbox, inside):
    inside.sh("touch made")
    inside.write("sub/sent", "")
    made = list((sandbox.home / inside.name).rglob("*"))
    assert [path.stat().st_uid for path in made] == [sandbox.home.stat().st_uid] * 3


def test_permissions_bind_commands_but_not_file_calls(inside):
    inside.sh("mkdir d; echo kept >d/f; chmod 0 d/f d")
    assert b"Permission denied" in inside.run("cat d/f", check=False).stderr
    assert inside.read("d/f") == b"kept\n"
    inside.sh("chmod 700 d")


def test_a_command_cannot_open_its_own_output(inside):
    assert b"Permission denied" in inside.run("echo >/dev/stdout", check=False).stderr


def test_root(sandbox):
    expected = "0" if sandbox.has_root else "1000"
    assert Guest(sandbox, user="root").sh("id -u; touch f; pwd").split() == [expected, "/root"]


@pytest.mark.parametrize("user", ["user", "root"])
def test_nothing_of_the_caller_shows(sandbox, user):
    guest = Guest(sandbox, user=user)
    names = {line.split("=")[0] for line in guest.sh("env").splitlines()}
    assert names == {"HOME", "LOGNAME", "PATH", "PWD", "SHLVL", "USER", "_"}
    assert guest.listdir("/home") == ["user"]
    for path in (sandbox.home, __file__, "/etc/shadow", "/run", "/sys"):
        assert not guest.exists(path)
    seen = guest.run("cat /proc/[0-9]*/{environ,cmdline}", check=False).stdout
    assert b"e2bfs" not in seen and sandbox.token.encode() not in seen
    assert b"Permission denied" in guest.run(": </proc/1/mem", check=False).stderr


@pytest.mark.parametrize("user", ["user", "root"])
def test_only_the_sandboxs_own_places_are_writable(sandbox, user):
    places = "/ /usr /usr/bin /etc /etc/passwd /var /dev /tmp /var/tmp /dev/shm /home/user"
    script = f'for place in {places}; do [ ! -w $place ] || echo $place; done'
    assert Guest(sandbox, user=user).sh(script).split() == places.split()[-4:]


@pytest.mark.parametrize("user", ["user", "root"])
def test_the_kernels_settings_are_read_only(sandbox, user):
    script = "find /proc/sys/{fs,kernel,vm} -type f -writable; cat /proc/sys/kernel/hostname"
    assert Guest(sandbox, user=user).sh(script) == "sandbox\n"


def test_orphans_are_reaped_and_no_command_can_stop_the_server(inside):
    inside.sh("pid=$(sleep 0.01 >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep .01; done")
    inside.run("kill -KILL 0", check=False)
    assert inside.sh("echo alive") == "alive\n"


def test_the_network_is_out_of_reach_unless_asked_for(private_server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = f": >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert b"refused" in Guest(private_server()).run(script, check=False).stderr
        Guest(private_server("--network")).run(script)


def test_with_busybox_there_is_nothing_else_but_bash(private_server):
    require_program("busybox")
    guest = Guest(private_server("--tools", "busybox"))
    inodes = guest.sh("IFS=:; for d in $PATH; do find $d/ ! -type d; done 2>&- | xargs stat -Lc %i")
    assert len(set(inodes.split())) == 2
    assert "BusyBox" in guest.sh("find --help 2>&1 || true")
