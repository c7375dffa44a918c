"""Starting and stopping e2bfs, and what it says to bad input."""

import errno
import os
import re
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from harness import E2BFS, free_port, is_mounted, require_program, run, wait_until
from harness.mounts import detach, require_fuse


def processes_naming(path):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(path) in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


@pytest.fixture
def point(tmp_path):
    """A mount point for an e2bfs that the test starts itself. Its parent is for other paths."""
    require_fuse()
    root = tmp_path / "root"
    (root / "mnt").mkdir(parents=True)
    yield root / "mnt"
    detach(root / "mnt")
    for pid in processes_naming(f"{root}/"):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def assert_nothing_is_left(point):
    assert not is_mounted(point)
    wait_until(lambda: not processes_naming(f"{point.parent}/"), "every process to end")


@pytest.fixture
def refusal(point, environment):
    """Runs an e2bfs that must fail cleanly, and returns its one sentence."""

    def attempt(*arguments, wrapper=(), **variables):
        done = run(*wrapper, E2BFS, *arguments, env={**environment, **variables}, check=False)
        assert 0 < done.returncode < 126, done
        assert re.fullmatch(r"e2bfs: [^\n]+\n", done.stderr), done.stderr
        assert done.stdout == ""
        assert_nothing_is_left(point)
        return done.stderr

    return attempt


@pytest.fixture
def local(point):
    (point.parent / "home").mkdir()
    return f"local:{point.parent}/home"


def test_help_and_version(environment):
    assert re.match(r"e2bfs \D*\d+\.\d+", run(E2BFS, "--version", env=environment).stdout)
    usage = run(E2BFS, "--help", env=environment).stdout
    for word in ("SOURCE", "MOUNTPOINT", "local", "writeback", "cache_timeout", "outage"):
        assert word in usage
    assert run(E2BFS, env=environment, check=False).returncode != 0


def test_the_daemon_returns_once_the_mount_works(point, server, guest, environment):
    run(E2BFS, server.url, point, env={**environment, "E2BFS_TOKEN": server.token})
    (point / "home" / guest.name / "f").write_text("at once")
    assert guest.read("f") == b"at once"

    for pid in processes_naming(point):
        assert server.token.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes()
    assert server.token not in Path("/proc/self/mounts").read_text(errors="replace")
    run("fusermount3", "-u", point)
    assert_nothing_is_left(point)


def test_a_local_sandbox_lives_in_its_directory_and_ends_with_the_mount(point, local, environment):
    run(E2BFS, "local:home", "mnt", env=environment, cwd=point.parent)
    (point / "home/f").write_text("kept")
    assert os.listdir(point.parent / "home") == ["f"]
    assert (point.parent / "home/f").read_text() == "kept"
    assert processes_naming(point.parent / "home")
    run("fusermount3", "-u", point)
    assert_nothing_is_left(point)


def test_plain_local_keeps_its_files_between_mounts(mount, environment):
    first = mount(source="local")
    (first.path / "home/f").write_text("kept")
    first.unmount()
    assert (mount(source="local").path / "home/f").read_text() == "kept"
    assert list(Path(environment["XDG_STATE_HOME"], "e2bfs").rglob("f"))


def test_plain_local_finds_the_home_of_the_first_release(mount, environment):
    home = Path(environment["XDG_STATE_HOME"], "e2bfs/local")
    home.mkdir(parents=True)
    (home / "f").write_text("kept")
    assert (mount(source="local").path / "home/f").read_text() == "kept"


def test_a_local_sandbox_has_a_network_only_if_asked(mount):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = f": >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert "refused" in mount(source="local").ctl("run", script, check=False).stderr
        mount("network", source="local").ctl("run", script)


def test_a_crash_takes_the_local_sandbox_with_it(mount, point, local):
    mount(source=local, path=point).kill()
    assert_nothing_is_left(point)


def test_a_local_sandbox_that_has_died_is_gone_at_once(mount):
    mounted = mount("cache_timeout=0", source="local")
    (child,) = Path(f"/proc/{mounted.pid}/task/{mounted.pid}/children").read_text().split()
    os.kill(int(child), signal.SIGKILL)
    with pytest.raises(OSError) as caught:
        wait_until(lambda: not os.listdir(mounted.files), "a call to fail")
    assert caught.value.errno == errno.ENODEV
    assert (mounted.path / "state").read_text() == "gone\n"


def test_sigterm_unmounts(mnt):
    mnt.status()
    mnt.process.terminate()
    mnt.process.wait()
    assert not is_mounted(mnt.path)


def test_a_mount_point_with_awkward_characters(mount, guest, tmp_path):
    guest.sh("echo found >f; ln -s $PWD/f link")
    mounted = mount(path=tmp_path / "my sandbox, 'quoted'")
    assert (mounted.at(guest) / "link").read_text() == "found\n"


@pytest.mark.parametrize(
    "option, named",
    [
        ("wirteback", "wirteback"),
        ("memory=lots", "memory"),
        ("cache_timeout=-1", "cache_timeout"),
        ("keepalive=sometimes", "keepalive"),
        ("log=/no/such/directory/log", "/no/such/directory/log"),
    ],
)
def test_a_bad_option(refusal, point, local, option, named):
    assert named in refusal("-o", option, local, point)


def test_a_missing_mount_point(refusal, point, local):
    assert f"{point}/missing" in refusal(local, point / "missing")


def test_a_mount_point_that_is_a_file(refusal, point, local):
    (point / "file").touch()
    assert "directory" in refusal(local, point / "file")


def test_a_busy_mount_point(refusal, mnt, work, local):
    assert str(mnt.path) in refusal(local, mnt.path)
    assert work.is_dir()


def test_no_dev_fuse(refusal, point, local):
    bare_dev = [require_program("bwrap"), "--bind", "/", "/", "--dev", "/dev"]
    assert "/dev/fuse" in refusal(local, point, wrapper=bare_dev)


def test_no_bubblewrap(refusal, point, local, tmp_path):
    (tmp_path / "fusermount3").symlink_to(require_program("fusermount3"))
    assert "bubblewrap" in refusal(local, point, PATH=str(tmp_path))


def test_a_wrong_or_missing_token(refusal, point, server):
    sentence = refusal(server.url, point, E2BFS_TOKEN="not-the-token")
    assert "E2BFS_TOKEN" in sentence and "not-the-token" not in sentence
    assert "E2BFS_TOKEN" in refusal(server.url, point)


def test_an_unknown_user(refusal, point, server):
    assert "nemo" in refusal("-o", "user=nemo", server.url, point, E2BFS_TOKEN=server.token)


def test_an_unreachable_server(refusal, point):
    port = free_port()
    assert str(port) in refusal(f"http://127.0.0.1:{port}", point)


def test_a_sandbox_id_without_a_key(refusal, point):
    assert "E2B_API_KEY" in refusal("i0123456789abcdefghij", point)
