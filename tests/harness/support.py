"""Where the programs are, how to run one, and how to wait."""

import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("E2BFS_BUILD", REPO / "build")).resolve()
SANDBOX_BUILD = Path(os.environ.get("E2BFS_SANDBOX_BUILD", BUILD)).resolve()
E2BFS = BUILD / "fs/e2bfs"
E2BCTL = BUILD / "tools/e2bctl/e2bctl"
SANDBOX = SANDBOX_BUILD / "tools/sandbox/e2bfs-sandbox"
LINKSIM = BUILD / "tools/linksim/e2bfs-linksim"

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
# These would point a program at a real account, or send loopback traffic elsewhere.
FOREIGN_VARIABLE = re.compile(r"E2B_.*|E2BFS_(TOKEN|TEST_.*|REGISTRY.*)|.*_proxy", re.IGNORECASE)


def require(condition, reason):
    """Skips the test unless the condition holds. In CI nothing may be missing, so it fails."""
    __tracebackhide__ = True
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must be able to run this test, but {reason}", pytrace=False)
    pytest.skip(reason)


def require_program(name):
    """Returns the path of a program that the test cannot do without."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    require(path, f"{name} is not installed")
    return path


def require_sdk():
    """Returns the path of a Node that can import E2B's packages from under tests/."""
    node = require_program("node")
    version = tuple(map(int, run(node, "--version").stdout.lstrip("v").split(".")[:2]))
    require(version >= (22, 19), "E2B's SDK needs Node 22.19 or later")
    require((REPO / "tests/node_modules/e2b").exists(), "`npm ci --prefix tests` has not been run")
    return node


def wait_until(condition, what=None, timeout=20, interval=0.02):
    """Polls until condition() is true, and returns its value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what or 'a condition'}")
        time.sleep(interval)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*command, check=True, text=True, **options):
    """subprocess.run with both outputs captured. Unless check is false, it must exit 0."""
    __tracebackhide__ = True
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if text:
        options.setdefault("errors", "surrogateescape")
    done = subprocess.run(command, capture_output=True, **options)
    if check and done.returncode != 0:
        pytest.fail(f"{command} gave {done.returncode}:\n{done.stdout[-2000:]}\n{done.stderr}")
    return done


def sh(script, *arguments, **options):
    """Runs a bash script on this machine, stopping at its first error. Returns its output."""
    __tracebackhide__ = True
    return run("bash", "-euo", "pipefail", "-c", script, "bash", *arguments, **options).stdout


def private_environment(root):
    """The caller's environment with no account and no proxy, and a home of its own in root."""
    env = {key: value for key, value in os.environ.items() if not FOREIGN_VARIABLE.fullmatch(key)}
    for key in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"):
        directory = root / key.lower()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        env[key] = str(directory)
    # Should a test give a key and no server, the request fails here instead of leaving the machine.
    env["E2B_API_URL"] = "http://127.0.0.1:1"
    return env


def log_sanitizers_to(directory, env):
    """Has reports written to files, since a daemon has no stderr to show them on."""
    directory.mkdir()
    for key in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"):
        env[key] = f"{env.get(key, '')}:log_path={directory}/report".lstrip(":")
    env["TSAN_OPTIONS"] += f":suppressions={Path(__file__).parents[1]}/data/tsan-suppressions.txt"


def read_log(path):
    return path.read_text(errors="backslashreplace")


def assert_no_sanitizer_report(name, log):
    __tracebackhide__ = True
    if SANITIZER_REPORT.search(log):
        pytest.fail(f"a sanitizer stopped {name}:\n{log[-20000:]}", pytrace=False)


def pages_reclaimed():
    """The kernel may let go of any page, and on some hosts does so with memory to spare."""
    with open("/proc/vmstat") as counts:
        return sum(int(line.split()[1]) for line in counts if line.startswith("pgsteal_file"))
