"""Whatever stands in for e2bfs-guest's stream, the call fails with a sentence, and all goes on."""

import errno
import itertools
import struct
from contextlib import suppress

import pytest

from harness import wait_until
from harness.rig import MIB, failing_with, noise
from harness.tampering import Said, Tamperer, guest_frame, number

OPEN, CLOSE, DATA, CREDIT, YIELD, END = range(6)


@pytest.fixture
def proxy(server):
    with Tamperer(server) as tamperer:
        yield tamperer


@pytest.fixture
def port(guest, ports):
    return ports.serve(guest)


@pytest.fixture
def mnt(proxy, port, mount):
    """Afterwards the proxy turns honest, and the mount must still work."""
    mounted = mount("outage=1", url=proxy.url)
    yield mounted
    proxy.guest_rule = None
    proxy.cut()

    def recovered():
        with suppress(OSError):
            return ask(mounted, port) == b"ping"

    wait_until(recovered, "the mount to recover")


def ask(mnt, port):
    with open(mnt.path / f"ports/{port}", "r+b", buffering=0) as file:
        file.write(b"eping")
        return file.read(100)


def instead_of(wanted, make):
    """A rule that gives make(request) for each frame of that kind that has content."""

    def rule(kind, request, content):
        if kind == wanted and content:
            return make(request)
        return [guest_frame(kind, request, content)]

    return rule


def reply(request, error=0, why=b"", head=b"\1", outbox=0):
    content = number(error) + why + b"\0" + number(len(head)) + head + number(outbox)
    return [guest_frame(Said.REPLY, request, content)]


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
def test_errors_of_our_own_cannot_be_feigned(proxy, mnt, port, error):
    proxy.guest_rule = instead_of(Said.REPLY, lambda n: reply(n, error, b"owned\x1b[2J\nforged"))
    with failing_with(errno.EIO):
        ask(mnt, port)
    assert "owned" in mnt.log() and "\x1b" not in mnt.log() and "\nforged" not in mnt.log()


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
        proxy.guest_rule = instead_of(Said.NEWS, lambda n: endless(Said.NEWS, n, data))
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
