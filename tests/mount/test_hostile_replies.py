"""Whatever a sandbox answers, e2bfs fails the one call, within its caps, and carries on."""

import errno
import itertools
import os
import struct
from contextlib import suppress

import pytest

from harness import sh, wait_until
from harness.tampering import Tamperer, frame, output_frame, rewrite_output
from harness.trees import MIB, describe, make_tree, random_bytes

SCRIPTS = ("POST", "/process.Process/Start")
DOWNLOADS = ("GET", "/files")
MARK = b"MARKMARKMARK"
ESCAPES = "\x1b]0;owned\x07\x1b[2J\ne2bfs: forged"


@pytest.fixture
def proxy(server):
    with Tamperer(server) as tamperer:
        yield tamperer


@pytest.fixture
def mnt(proxy, guest, mount):
    """Afterwards the proxy turns honest, and the mount must still work."""
    guest.sh(f"mkdir dir; echo content >dir/{MARK.decode()}; echo fine >fine")
    mounted = mount("cache_timeout=0", "outage=1", url=proxy.url, writeback=False)
    yield mounted
    proxy.rules.clear()

    def recovered():
        with suppress(OSError):
            return (mounted.at(guest) / "fine").read_text() == "fine\n"

    wait_until(recovered, "the mount to recover")


def on_output(rewrite):
    def tamper(reply):
        reply.body = rewrite_output(reply.body, rewrite)

    return tamper


def replacing(old, new):
    return on_output(lambda stream, data: [output_frame(data.replace(old, new), stream)])


def answering(status, body=(), **headers):
    def tamper(reply):
        reply.status, reply.body = status, body
        reply.headers.update({name.replace("_", "-"): value for name, value in headers.items()})

    return tamper


def test_names_that_are_paths_are_refused(proxy, work):
    proxy.rules[SCRIPTS] = replacing(MARK, b"renamed")
    assert os.listdir(work / "dir") == ["renamed"], "the proxy no longer finds the name"

    for name in (b"..", b".", b"", b"../../fine", b"/etc/passwd", b"a/b", b"a\0b", b"n" * 5000):
        proxy.rules[SCRIPTS] = replacing(MARK, name)
        listed = sh('ls -f "$1"', work / "dir", check=False).split()
        assert sorted(listed) in ([], [".", ".."]), name


@pytest.mark.parametrize("size", [b"-5", b"9223372036854775808", b"9" * 400, b"0x10"])
def test_absurd_sizes_are_refused(proxy, work, guest, size):
    guest.sh("truncate -s 7654321 dir/sized")
    proxy.rules[SCRIPTS] = replacing(b"7654321", size)
    with pytest.raises(OSError):
        (work / "dir/sized").stat()


def test_an_endless_listing_is_cut_off(proxy, work):
    def repeat(stream, data):
        if MARK not in data:
            return [output_frame(data, stream)]
        return itertools.repeat(output_frame(data * (MIB // 8 // len(data))))

    proxy.rules[SCRIPTS] = on_output(repeat)
    with pytest.raises(OSError):
        os.listdir(work / "dir")


@pytest.mark.parametrize(
    "body",
    [
        lambda: itertools.chain([struct.pack(">BI", 0, 0xFFFFFFFF)], itertools.repeat(b" " * MIB)),
        lambda: [struct.pack(">BI", 0, 100_000) + b"[" * 100_000],
        lambda: [frame({"event": {"data": {"stdout": "not base64!"}}}), frame({}, 2)],
        lambda: [frame({"event": {"data": 5, "end": [], "start": None}}), frame([], 2)],
        lambda: [frame({}, 2)],
        lambda: [random_bytes(1000)],
    ],
    ids=["endless", "nested", "not-base64", "wrong-types", "no-process", "noise"],
)
def test_bad_frames_fail_the_call(proxy, work, body):
    proxy.rules[SCRIPTS] = lambda reply: setattr(reply, "body", body())
    with pytest.raises(OSError) as failure:
        os.listdir(work / "dir")
    assert failure.value.errno != errno.ENOENT


@pytest.mark.parametrize(
    "tamper",
    [
        answering(206, itertools.repeat(b"x" * MIB)),
        answering(200, itertools.repeat(b"x" * MIB)),
        answering(500, itertools.repeat(b"x" * MIB)),
        answering(206, [b"x" * 100], Content_Range=f"bytes 7-106/{2 * MIB}"),
        answering(206, [b"x" * 100], Content_Range="bytes 0-99999999999999999999/-1"),
    ],
    ids=["endless-range", "endless-file", "endless-error", "wrong-range", "absurd-range"],
)
def test_bad_downloads_fail_the_read(proxy, work, guest, tamper):
    guest.write("large", random_bytes(2 * MIB))
    proxy.rules[DOWNLOADS] = tamper
    with pytest.raises(OSError), open(work / "large", "rb") as f:
        f.read(64 * MIB)


@pytest.mark.parametrize("route", [SCRIPTS, DOWNLOADS], ids=["script", "download"])
def test_redirects_are_not_followed(proxy, server, work, guest, tmp_path, route):
    guest.write("large", random_bytes(2 * MIB))
    (tmp_path / "canary").write_bytes(bytes(2 * MIB))
    with Tamperer(server) as elsewhere:
        for location in (elsewhere.url, f"file://{tmp_path}/canary"):
            proxy.rules[route] = answering(307, Location=location)
            with pytest.raises(OSError):
                (work / "large").read_bytes()
        assert elsewhere.seen == []


def test_text_from_the_sandbox_is_escaped(proxy, mnt, work):
    error = frame({"error": {"code": "invalid_argument", "message": ESCAPES}}, 2)
    proxy.rules[SCRIPTS] = answering(200, [error])
    with pytest.raises(OSError):
        os.listdir(work / "dir")
    for text in (mnt.log(), (mnt.path / "status.json").read_text(), mnt.ctl("status").stdout):
        assert "owned" in text
        assert not {"\x1b", "\x07"} & set(text) and "\ne2bfs: forged" not in text


@pytest.mark.also_busybox
def test_a_chatty_shell_does_not_corrupt_replies(proxy, mount, guest, tmp_path):
    def greet(reply):
        body, greeting = reply.body, b"Welcome!\n0 1 2\0error: No such file or directory"

        def rewrite(stream, data):
            yield from pending
            pending.clear()
            yield output_frame(data, stream)

        pending = [output_frame(greeting, "stdout"), output_frame(greeting, "stderr")]
        reply.body = rewrite_output(body, rewrite)

    proxy.rules[SCRIPTS] = greet
    tree = make_tree(tmp_path / "tree")
    mounted = mount(url=proxy.url)
    sh('cp -a "$1" "$2"', tree, mounted.at(guest))
    mounted.settle()
    assert describe(guest, "tree") == describe(tree)
    assert describe(mount(url=proxy.url).at(guest), "tree") == describe(tree)


def test_a_meddling_profile_does_not_corrupt_replies(private_server, mount, tmp_path):
    sandbox = private_server()
    for name in (".bashrc", ".bash_profile", ".profile"):
        (sandbox.home / name).write_text("echo hello; echo oops >&2; cd /; umask 777; PATH=/none\n")
    tree = make_tree(tmp_path / "tree")
    mounted = mount(server=sandbox)
    sh('cp -a "$1" "$2"', tree, mounted.path / "home")
    mounted.unmount()
    assert describe(sandbox.home / "tree") == describe(tree)
    assert describe(mount(server=sandbox).path / "home/tree") == describe(tree)
