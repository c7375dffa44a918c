"""Whatever a sandbox answers, e2bfs fails the one call, within its caps, and carries on."""

import errno
import itertools
import os
import struct
import zlib
from contextlib import suppress

import pytest

from harness import sh, wait_until
from harness.rig import MIB, assert_same, failing_with, noise
from harness.tampering import Said, Tamperer, frame, guest_frame, number
from harness.trees import describe, make_tree

STREAMS = ("POST", "/process.Process/Start")
UPLOADS = ("POST", "/files")
DOWNLOADS = ("GET", "/files")
OPEN, CLOSE, DATA, CREDIT, YIELD, END = range(6)
MARK = b"MARKMARKMARK"
ESCAPES = "\x1b]0;owned\x07\x1b[2J\ne2bfs: forged"


@pytest.fixture
def port(guest, ports):
    return ports.serve(guest)


@pytest.fixture
def mnt(proxy, guest, mount):
    """Afterwards the proxy turns honest, and the mount must still work."""
    guest.sh(f"mkdir dir; echo content >dir/{MARK.decode()}; echo fine >fine")
    options = ("cache_timeout=0", "outage=1", "compress=never")
    mounted = mount(*options, url=proxy.url, writeback=False)
    yield mounted
    proxy.rules.clear()
    proxy.guest_rule = None
    proxy.cut()

    def recovered():
        with suppress(OSError):
            return (mounted.at(guest) / "fine").read_text() == "fine\n"

    wait_until(recovered, "the mount to recover")


def assert_escaped(mnt):
    for text in (mnt.log(), (mnt.path / "status.json").read_text(), mnt.ctl("status").stdout):
        assert "owned" in text
        assert not {"\x1b", "\x07"} & set(text) and "\ne2bfs: forged" not in text


# What envd says.


def answering(status, body=(), **headers):
    def tamper(reply):
        reply.status, reply.body = status, body
        reply.headers.update({name.replace("_", "-"): value for name, value in headers.items()})

    return tamper


@pytest.fixture
def crowd(work, guest):
    """A directory whose listing is long enough to be downloaded."""
    guest.sh(f"mkdir crowd; cd crowd; touch {'n' * 240}{{1..1200}}")
    return work / "crowd"


@pytest.mark.parametrize(
    "body",
    [
        lambda: itertools.chain([struct.pack(">BI", 0, 0xFFFFFFFF)], itertools.repeat(b" " * MIB)),
        lambda: [struct.pack(">BI", 0, 100_000) + b"[" * 100_000],
        lambda: [frame({"event": {"data": {"stdout": "not base64!"}}}), frame({}, 2)],
        lambda: [frame({"event": {"data": 5, "end": [], "start": None}}), frame([], 2)],
        lambda: [frame({}, 2)],
        lambda: [noise(1000)],
    ],
    ids=["endless", "nested", "not-base64", "wrong-types", "no-process", "noise"],
)
def test_bad_frames_fail_the_call(proxy, work, body):
    proxy.rules[STREAMS] = lambda reply: setattr(reply, "body", body())
    proxy.cut()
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
def test_bad_downloads_fail_the_call(proxy, mnt, work, crowd, guest, tamper):
    guest.write("large", noise(MIB))
    proxy.rules[DOWNLOADS] = tamper
    with pytest.raises(OSError):
        os.listdir(crowd)
    # After a failure, the kernel asks again in pieces that are too small to be downloaded.
    with suppress(OSError):
        assert_same((work / "large").read_bytes(), noise(MIB))
    assert f"cannot read {guest.path('large')}" in mnt.log()


@pytest.mark.parametrize("route", [STREAMS, UPLOADS, DOWNLOADS], ids=["stream", "up", "down"])
def test_redirects_are_not_followed(proxy, server, mnt, crowd, tmp_path, route):
    (tmp_path / "canary").write_bytes(bytes(2 * MIB))
    if route == UPLOADS:  # The proxy has delivered the request all the same.
        proxy.guest_rule = instead_of(Said.REPLY, lambda n: [])
    with Tamperer(server) as elsewhere:
        for location in (elsewhere.url, f"file://{tmp_path}/canary"):
            proxy.rules[route] = answering(307, Location=location)
            proxy.cut()
            with pytest.raises(OSError):
                os.listdir(crowd)
        assert elsewhere.seen == [] and "redirect" in mnt.log()


def test_envds_text_is_escaped(proxy, mnt, work):
    error = frame({"error": {"code": "invalid_argument", "message": ESCAPES}}, 2)
    proxy.rules[STREAMS] = answering(200, [error])
    proxy.cut()
    with pytest.raises(OSError):
        os.listdir(work / "dir")
    assert_escaped(mnt)


# What the shell says.


@pytest.mark.also_busybox
def test_a_chatty_shell_does_not_corrupt_replies(proxy, mount, guest, tmp_path):
    greeting = "Welcome!\\n0 1 2\\0frames\\0error: No such file or directory"
    tree = make_tree(tmp_path / "tree")
    proxy.prelude = f"printf '{greeting}'; printf '{greeting}' >&2"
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


# What e2bfs-guest says to any request.


def ask(mnt, port):
    with open(mnt.path / f"ports/{port}", "r+b", buffering=0) as file:
        file.write(b"eping")
        return file.read(100)


def instead_of(wanted, make, containing=b""):
    """A rule that gives make(request) for each frame of that kind that has such content."""

    def rule(kind, request, content):
        if kind == wanted and content and containing in content:
            return make(request)
        return [guest_frame(kind, request, content)]

    return rule


def reply(request, error=0, why=b"", head=b"\1", outbox=0, unpacked=0):
    content = number(error) + why + b"\0" + number(len(head)) + head
    return [guest_frame(Said.REPLY, request, content + number(outbox) + number(unpacked))]


def endless(*said):
    return itertools.repeat(guest_frame(*said))


BAD_REPLIES = {
    "noise": (lambda n: [noise(1000)], "makes no sense"),
    "long frame": (lambda n: [struct.pack("<I", 0xFFFFFFFF)], "makes no sense"),
    "empty frame": (lambda n: [bytes(4)], "makes no sense"),
    "unknown type": (lambda n: [guest_frame(99, n, b"")], "makes no sense"),
    "second hello": (lambda n: [guest_frame(Said.HELLO, 0, b"")], "makes no sense"),
    "short": (lambda n: [guest_frame(Said.REPLY, n, b"\0")], "makes no sense"),
    "no errno": (lambda n: reply(n, error=100_000), "makes no sense"),
    "long sentence": (lambda n: reply(n, error=5, why=b"x" * 5000), "makes no sense"),
    "long head": (lambda n: reply(n, head=bytes(1000)), "makes no sense"),
    "endless number": (lambda n: reply(n, head=b"\xff" * 20), "makes no sense"),
    "huge body": (lambda n: reply(n, outbox=1 << 60), "more than it was asked for"),
    "huge when unpacked": (lambda n: reply(n, unpacked=1 << 60), "more than it was asked for"),
    "endless body": (lambda n: endless(Said.BODY, n, bytes(60000)), "more than it was asked for"),
    "endless news": (lambda n: endless(Said.NEWS, n, bytes(60000)), "no progress"),
    "endless chatter": (lambda n: endless(Said.BODY, n + 1000, bytes(60000)), "does not answer"),
    "always again": (lambda n: [guest_frame(Said.AGAIN, n, b"")], "no progress"),
}


@pytest.mark.parametrize("case", BAD_REPLIES)
def test_a_bad_reply_fails_the_call(proxy, mnt, port, case):
    make, sentence = BAD_REPLIES[case]
    proxy.guest_rule = instead_of(Said.REPLY, make)
    with pytest.raises(OSError):
        ask(mnt, port)
    assert sentence in mnt.log()


@pytest.mark.parametrize("error", [errno.EINTR, errno.EAGAIN, errno.ENOSYS, errno.ECANCELED])
def test_errors_of_our_own_cannot_be_feigned(proxy, mnt, work, error):
    proxy.guest_rule = instead_of(Said.REPLY, lambda n: reply(n, error, ESCAPES.encode()))
    with failing_with(errno.EIO):
        os.listdir(work / "dir")
    assert_escaped(mnt)


def deflated(content):
    return zlib.compress(content, wbits=-15)


BOMB = deflated(bytes(64 * MIB))


@pytest.mark.parametrize("stated", [0, 100, 64 * MIB])
def test_news_do_not_inflate_past_their_stated_size(proxy, mnt, port, stated):
    bomb = number(stated) + BOMB
    proxy.guest_rule = instead_of(Said.NEWS, lambda n: [guest_frame(Said.PACKED_NEWS, n, bomb)])
    with pytest.raises(OSError):
        ask(mnt, port)
    assert "makes no sense" in mnt.log()


@pytest.mark.parametrize("body", [BOMB, deflated(b"short"), noise(900)], ids=len)
def test_a_body_must_inflate_to_its_stated_size(proxy, mnt, work, guest, body):
    guest.write("file", MARK * 10000)

    def packed(request):
        return [guest_frame(Said.BODY, request, body), *reply(request, unpacked=100000)]

    proxy.guest_rule = instead_of(Said.BODY, packed, MARK * 2)
    with failing_with(errno.EPROTO):
        (work / "file").read_bytes()
    assert "does not unpack to its stated size" in mnt.log()


# What it says of files.


def replacing(old, new):
    return lambda kind, request, content: [guest_frame(kind, request, content.replace(old, new))]


def test_names_that_are_paths_are_refused(proxy, work):
    proxy.guest_rule = replacing(MARK, b"renamed")
    assert os.listdir(work / "dir") == ["renamed"], "the proxy no longer finds the name"

    for name in (b"..", b".", b"", b"../../fine", b"/etc/passwd", b"a/b", b"a\0b", b"n" * 5000):
        proxy.guest_rule = replacing(MARK, name)
        with failing_with(errno.EPROTO):
            os.listdir(work / "dir")


@pytest.mark.parametrize("size", [2**64 - 5, 2**63, 10**400], ids=["negative", "large", "long"])
def test_absurd_sizes_are_refused(proxy, work, guest, size):
    guest.sh("truncate -s 7654321 dir/sized")
    proxy.guest_rule = replacing(number(7654321), number(size))
    with failing_with(errno.EPROTO):
        (work / "dir/sized").stat()


def test_an_endless_listing_is_cut_off(proxy, mnt, work):
    entries = (MARK + b"\0") * 40000
    proxy.guest_rule = instead_of(Said.BODY, lambda n: endless(Said.BODY, n, entries), MARK)
    with failing_with(errno.EMSGSIZE):
        os.listdir(work / "dir")
    assert "more than it was asked for" in mnt.log()


@pytest.mark.parametrize("content", [b"", b"cont", b"content\nand more"])
def test_a_read_of_the_wrong_length_fails(proxy, work, content):
    proxy.guest_rule = replacing(b"content\n", content)
    with failing_with(errno.EPROTO):
        (work / "dir" / MARK.decode()).read_bytes()


@pytest.mark.parametrize("outcome", [b"", b"\0", bytes(50)], ids=["none", "short", "many"])
def test_a_change_without_its_outcome_is_no_success(proxy, work, outcome):
    with open(work / "new", "wb", buffering=0) as file:
        file.write(b"new")
        proxy.guest_rule = instead_of(Said.BODY, lambda n: [guest_frame(Said.BODY, n, outcome)])
        with failing_with(errno.EPROTO):
            file.close()


def test_the_cause_of_a_failed_change_is_escaped(proxy, mnt, work):
    outcome = number(errno.EINTR) + ESCAPES.encode() + b"\0"
    with open(work / "new", "wb", buffering=0) as file:
        file.write(b"new")
        proxy.guest_rule = instead_of(Said.BODY, lambda n: [guest_frame(Said.BODY, n, outcome)])
        with failing_with(errno.EIO):
            file.close()
    assert_escaped(mnt)


# What it says of connections.


def record(kind, *fields):
    """About the mount's first connection."""
    return number(kind) + number(1) + b"".join(fields)


BAD_RECORDS = {
    "open": record(OPEN, number(1)),
    "close": record(CLOSE),
    "unknown": record(99),
    "short": record(DATA, number(100)),
    "unpromised": record(DATA, number(900_000), bytes(900_000)),
    "credit": record(CREDIT, number(4 * MIB)) * 2,
}


@pytest.mark.parametrize("case", BAD_RECORDS)
def test_a_bad_record_fails_the_connection(proxy, mnt, port, case):
    batch = BAD_RECORDS[case]
    proxy.guest_rule = instead_of(Said.NEWS, lambda n: [guest_frame(Said.NEWS, n, batch)])
    with failing_with(errno.EPROTO):
        ask(mnt, port)
    assert "makes no sense" in mnt.log()


def test_data_that_nobody_reads_is_not_hoarded(proxy, mnt, port):
    data = record(DATA, number(60000), bytes(60000))
    with open(mnt.path / f"ports/{port}", "r+b", buffering=0) as file:
        proxy.guest_rule = instead_of(Said.NEWS, lambda n: endless(Said.NEWS, n, data), b"ping")
        file.write(b"eping")

        def is_broken_off():
            try:
                file.write(b".")
            except OSError as error:
                return error.errno == errno.EPROTO

        wait_until(is_broken_off, "the connection to be given up")
        kept = 0
        with failing_with(errno.EPROTO):
            while True:
                kept += len(file.read(MIB))
    assert kept < MIB
