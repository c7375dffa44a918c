"""Fixtures for tests on real mounts.

    def test_a_write_arrives(work, guest, settle):
        (work / "a").write_text("hello")
        settle()
        assert guest.read("a") == b"hello"

E2BFS_BUILD names the build directory. With E2BFS_TEST_URL and E2BFS_TEST_TOKEN, that envd takes
the place of the shared e2bfs-sandbox.
"""

import itertools
import math
import os
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("harness")

from harness import Mount, Sandbox, Server, mounts, servers, support  # noqa: E402
from harness.account import e2bctl, hosted  # noqa: E402, F401
from harness.builds import build_cloud, builder, minio_builder  # noqa: E402, F401
from harness.cloud import cloud, clouds  # noqa: E402, F401
from harness.ports import ports  # noqa: E402, F401
from harness.rig import rig  # noqa: E402, F401
from harness.link import link, links  # noqa: E402, F401
from harness.tampering import Tamperer  # noqa: E402

# How long after a test's time limit its mounts are torn down under it.
GRACE_SECONDS = 2


def pytest_addoption(parser):
    group = parser.getgroup("e2bfs")
    group.addoption("--writeback", action="store_true", help="mount with -o writeback")
    group.addoption("--tools", choices=["busybox"], help="give the sandbox only these tools")
    group.addoption("--dialect", choices=["dormice", "envd-0.4"], help="the sandbox acts as this")
    group.addoption("--spare-machine", action="store_true", help="this machine may be stopped")


def pytest_runtest_setup(item):
    if item.get_closest_marker("spare_machine") and not item.config.getoption("spare_machine"):
        pytest.skip("it may stop some kernels: run it with tools/vm/pytest")


def pytest_configure():
    mounts.isolate_mounts()
    # vfork() keeps Python's lock while the child enters a directory. If that is on a mount whose
    # server is a thread of this process, neither can go on.
    subprocess._USE_VFORK = False


@pytest.fixture(scope="session")
def mode(pytestconfig):
    """The switches of this run: mode.writeback, .busybox, .dormice, .old_envd and .external."""
    return SimpleNamespace(
        writeback=pytestconfig.getoption("writeback"),
        busybox=pytestconfig.getoption("tools") == "busybox",
        dormice=pytestconfig.getoption("dialect") == "dormice",
        old_envd=pytestconfig.getoption("dialect") == "envd-0.4",
        external="E2BFS_TEST_URL" in os.environ,
    )


def sandbox_switches(mode):
    dialect = ["--dialect", "dormice"] * mode.dormice + ["--dialect", "envd-0.4"] * mode.old_envd
    return ["--tools", "busybox"] * mode.busybox + dialect


@pytest.fixture(scope="session")
def server(mode, tmp_path_factory):
    """The envd that tests share. One that would disturb it uses private_server instead."""
    if mode.external:
        yield Server(os.environ["E2BFS_TEST_URL"], os.environ.get("E2BFS_TEST_TOKEN", ""))
        return
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"), *sandbox_switches(mode))
    with ExitStack() as cleanup:
        cleanup.callback(sandbox.stop)
        yield sandbox.start()


@pytest.fixture
def private_server(mode, tmp_path_factory):
    """private_server(*arguments, home=, scratch=, wrapper=) starts a Sandbox for this test."""
    with ExitStack() as cleanup:

        def start(*arguments, **options):
            root = tmp_path_factory.mktemp("sandbox")
            sandbox = Sandbox(root, *sandbox_switches(mode), *arguments, **options)
            cleanup.callback(sandbox.stop)
            return sandbox.start()

        yield start


@pytest.fixture
def small_disk(private_server, tmp_path_factory):
    """small_disk(size, inodes=) starts a sandbox whose home, /tmp and /var/tmp share one tmpfs."""

    def start(size, inodes=None):
        disk = tmp_path_factory.mktemp("disk")
        wrapper = servers.on_a_small_disk(disk, size, inodes)
        return private_server(home=disk / "home", scratch=disk / "scratch", wrapper=wrapper)

    return start


@pytest.fixture
def noexec_server(private_server):
    """noexec_server(*places) starts a sandbox that runs nothing from those, or all that it can
    write to."""
    return lambda *places: private_server(
        *(f"--noexec={place}" for place in places or servers.WRITABLE_PLACES)
    )


@pytest.fixture
def few_processes(private_server, tmp_path_factory):
    """few_processes(limit) starts a sandbox whose user may have that many processes and threads."""

    def start(limit):
        # The kernel spares root, so the server must be root, as envd is, and the user must not.
        support.require(os.geteuid() == 0, "only root can limit the user and spare the server")
        home = tmp_path_factory.mktemp("home")
        os.chown(home, servers.SPARE_ID, servers.SPARE_ID)
        wrapper = [support.require_program("prlimit"), f"--nproc={limit}"]
        return private_server(home=home, wrapper=wrapper)

    return start


@pytest.fixture
def guest(server):
    """A Guest of the shared server, in a directory that is this test's alone."""
    client = server.guest()
    yield client
    client.run(f"cd; chmod -R u+rwx {client.name}; rm -rf {client.name}", check=False)


@pytest.fixture
def proxy(server):
    """A Tamperer in front of the shared server."""
    with Tamperer(server) as tamperer:
        yield tamperer


@pytest.fixture
def environment(tmp_path_factory):
    """An environment for our programs. A sanitizer report from any of them fails the test."""
    root = tmp_path_factory.mktemp("environment")
    env = support.private_environment(root)
    support.log_sanitizers_to(root / "sanitizers", env)
    yield env
    for report in (root / "sanitizers").iterdir():
        support.assert_no_sanitizer_report(report.name, support.read_log(report))


def time_limit(request):
    marker = request.node.get_closest_marker("timeout")
    option = request.config.getoption("timeout")
    default = request.config.getini("timeout") if option is None else option
    return float(marker.args[0] if marker else default) or math.inf


@pytest.fixture
def mount(request, mode, environment, private_server, links, tmp_path_factory):  # noqa: F811
    """mount(*options) returns a Mount of the shared server, which ends with the test.

    server=     another Server
    url=        reach the server by this URL, through a proxy say
    source=     any other SOURCE; no token is passed unless env has one
    env=        more variables; None removes one
    path=       the mount point
    flags=      arguments such as -d
    writeback=  True or False, whatever the run's switch says

    It asks for private_server and links only so that those outlive the mounts.
    """
    mounts.require_fuse()
    root = tmp_path_factory.mktemp("mount")
    deadline = time.monotonic() + min(time_limit(request), 86400) + GRACE_SECONDS
    numbers = itertools.count(1)
    cleanup = ExitStack()

    def start(
        *options, server=None, url=None, source=None, env=(), path=None, flags=(), writeback=None
    ):
        variables = dict(environment)
        if not source:
            server = server or request.getfixturevalue("server")
            source = url or server.url
            variables["E2BFS_TOKEN"] = server.token
        variables.update(env)
        variables = {key: str(value) for key, value in variables.items() if value is not None}
        if mode.writeback if writeback is None else writeback:
            options += ("writeback",)

        number = next(numbers)
        path = path or root / f"mnt{number}"
        path.mkdir(exist_ok=True)
        mounted = Mount(path, source, options, variables, root / f"log{number}", flags)
        start.made.append(mounted)
        cleanup.callback(mounted.unmount)
        mounted.start(max(deadline - time.monotonic(), GRACE_SECONDS))
        return mounted

    start.made = []
    with cleanup:
        yield start


@pytest.fixture
def mnt(guest, mount):
    """A Mount of the shared server with the default options."""
    return mount()


@pytest.fixture
def work(mnt, guest):
    """The guest's directory, as a local path through mnt."""
    return mnt.at(guest)


@pytest.fixture
def settle(mount):
    """Call settle() before looking in the sandbox: with writeback, it waits for the changes."""

    def settle_all():
        for mounted in mount.made:
            mounted.settle()

    return settle_all


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows the logs of a failed test's mounts."""
    report = (yield).get_result()
    if report.failed and "mount" in (item.funcargs or ()):
        for mounted in item.funcargs["mount"].made:
            report.sections.append((f"log of {mounted.path}", mounted.log()[-5000:]))
