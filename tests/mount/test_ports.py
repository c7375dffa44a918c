"""ports/N and `e2bctl forward` carry TCP exactly, whatever the link and other connections do."""

import asyncio
import errno
import fcntl
import hashlib
import os
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import free_port, require_program, run, sh, wait_until
from harness.account import order
from harness.rig import MIB, assert_same, failing_with, noise

with_and_without_cuts = pytest.mark.parametrize("cut_every", [0, 0.4], ids=["whole", "cut"])


def sha256(data):
    return hashlib.sha256(data).hexdigest().encode()


def receive(peer, size=-1):
    with peer.makefile("rb") as file:
        return file.read(size)


def assert_echoes(peer, data=b"ping"):
    with ThreadPoolExecutor() as pool:
        pool.submit(peer.sendall, data)
        assert_same(receive(peer, len(data)), data)


def open_port(mnt, port, first=b""):
    file = open(mnt.path / f"ports/{port}", "r+b", buffering=0)
    file.write(first)
    return file


def test_a_shell_talks_to_a_port(mnt, guest, ports):
    guest.write("page", "content\n")
    script = r'exec 3<>"$1"; printf "GET /page HTTP/1.0\r\n\r\n" >&3; cat <&3'
    assert sh(script, mnt.path / f"ports/{ports.serve(guest, 'http')}").endswith("\ncontent\n")
    assert os.listdir(mnt.path / "ports") == []


def test_an_open_port_is_like_a_socket(mnt, guest, ports):
    with open_port(mnt, ports.serve(guest), b"e") as file, ThreadPoolExecutor() as pool:
        waiting = pool.submit(file.read, 100)
        time.sleep(0.1)
        file.write(b"one")
        assert waiting.result() == b"one"

        fcntl.fcntl(file, fcntl.F_SETFL, os.O_NONBLOCK)
        assert file.read(100) is None and select.select([file], [], [], 0.1)[0] == []
        file.write(b"two")
        assert select.select([file], [], [], 20)[0] and file.read(100) == b"two"
        with failing_with(errno.ESPIPE):
            os.lseek(file.fileno(), 0, os.SEEK_SET)

        os.ftruncate(file.fileno(), 0)
        assert select.select([file], [], [], 20)[0] and file.read(100) == b""
        with failing_with(errno.EPIPE):
            file.write(b"late")


@pytest.mark.also_dormice
@pytest.mark.also_old_envd
def test_either_side_may_end_first(mnt, guest, ports):
    port, data = ports.reach(mnt, guest), noise(5 * MIB)
    peer = ports.connect(port, b"d" + data)
    peer.shutdown(socket.SHUT_WR)
    assert receive(peer) == sha256(data)

    peer = ports.connect(port, b"g")
    assert receive(peer) == b"hello"
    peer.sendall(data)
    peer.close()
    wait_until(lambda: guest.exists("received"), "the rest")
    assert_same(guest.read("received"), data)


def test_what_was_written_arrives_though_the_mount_ends(rig, guest, ports):
    far, data = rig(rtt=0.1), noise(MIB)
    with open_port(far.mnt, ports.serve(guest), b"g") as file:
        assert file.readall() == b"hello" and file.write(data) == len(data)
    far.mnt.unmount()
    wait_until(lambda: guest.exists("received"), "the rest")
    assert_same(guest.read("received"), data)


def test_a_reset_is_passed_on(mnt, guest, ports):
    peer = ports.connect(ports.reach(mnt, guest), b"r.")
    with pytest.raises(ConnectionResetError):
        receive(peer)


def test_a_visitor_that_leaves_ends_the_connection(mnt, guest, ports):
    peer = ports.connect(ports.reach(mnt, guest), b"f")
    receive(peer, 100)
    peer.close()
    wait_until(lambda: guest.exists("broken"), "the server to notice")


def test_a_server_on_the_other_localhost_is_found(mnt, guest, ports):
    if guest.run("grep -q '^0*1 ' /proc/net/if_inet6", check=False).returncode:
        pytest.skip("the sandbox has no IPv6")
    assert_echoes(ports.connect(ports.forward(mnt, ports.serve(guest, host="::1")).ports[0], b"e"))


@pytest.mark.timeout(120)
@with_and_without_cuts
def test_a_download_is_exact(rig, guest, ports, cut_every):
    near = rig(rate=80e6)
    guest.sh("head -c 100M /dev/urandom >large")
    url = f"http://127.0.0.1:{ports.reach(near.mnt, guest, 'http')}/large"
    near.wire.set(cut_every=cut_every)
    found = sh('curl -sSf --noproxy "*" "$1" | sha256sum', url).split()[0]
    assert found == guest.sha256("large")
    assert not cut_every or near.wire.counters().cuts > 2


@with_and_without_cuts
def test_many_connections_are_exact_both_ways(rig, guest, ports, cut_every):
    near = rig(rtt=0.005, rate=12e6)
    port = ports.reach(near.mnt, guest)
    near.wire.set(cut_every=cut_every)
    peers = [ports.connect(port, b"e") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(assert_echoes, peers, [noise(2 * MIB, seed) for seed in range(8)]))
    assert not cut_every or near.wire.counters().cuts > 2


@with_and_without_cuts
def test_a_websocket_is_exact(rig, guest, ports, cut_every):
    import websockets

    async def talk(url):
        async with websockets.connect(url, ping_interval=None, open_timeout=None) as peer:
            for number in range(150):
                message = noise(number**2 + 1, number)
                await peer.send(message)
                assert await peer.recv() == message[::-1]

    near = rig(rtt=0.01)
    url = f"ws://127.0.0.1:{ports.reach(near.mnt, guest, 'websocket')}"
    near.wire.set(cut_every=cut_every)
    asyncio.run(talk(url))
    assert not cut_every or near.wire.counters().cuts > 2


@with_and_without_cuts
def test_redis_gets_each_command_once(rig, guest, ports, cut_every):
    near, remote, value = rig(rtt=0.01), free_port(), noise(3 * MIB)
    ports.spawn(guest, f"{require_program('redis-server')} --bind 127.0.0.1 --port {remote}")
    wait_until(lambda: b"Ready to accept" in guest.read("server.log"), "Redis")
    redis = ["redis-cli", "-p", str(ports.forward(near.mnt, remote).ports[0])]
    near.wire.set(cut_every=cut_every)

    assert run(*redis, input="INCR n\n" * 150).stdout.split() == [str(n + 1) for n in range(150)]
    run(*redis, "-x", "SET", "large", input=value, text=False)
    assert_same(run(*redis, "--raw", "GET", "large", text=False).stdout, value + b"\n")
    assert run(*redis, "GET", "n").stdout == "150\n"
    assert not cut_every or near.wire.counters().cuts > 2


@pytest.mark.parametrize("fault", [502, "cut"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_requests_that_fail_lose_and_double_nothing(rig, guest, ports, fault, when):
    near = rig()
    port = ports.reach(near.mnt, guest)
    near.wire.inject(fault, when=when, every=3)
    for seed in range(3):
        peer = ports.connect(port, b"e")
        for size in (1, 100, 300_000):
            assert_echoes(peer, noise(size, seed))
    assert near.wire.counters().injected > 5


def test_a_connection_outlasts_a_link_that_is_down_or_stranded(rig, guest, ports):
    near = rig()
    peer = ports.connect(ports.reach(near.mnt, guest), b"e")
    assert_echoes(peer)
    near.wire.down()
    peer.sendall(b"meanwhile")
    time.sleep(1)
    near.wire.heal()
    assert receive(peer, 9) == b"meanwhile"
    near.wire.strand()
    assert_echoes(peer)


def send_until_stalled(peer, data):
    """Returns how much was taken."""
    sent = 0
    while sent < len(data) and select.select([], [peer], [], 1)[1]:
        sent += peer.send(data[sent:][: MIB // 4])
    return sent


def test_stalled_connections_hold_up_nothing(rig, guest, ports):
    near, data = rig("cache_timeout=0"), memoryview(noise(64 * MIB))
    port = ports.reach(near.mnt, guest)
    with near.wire.measure() as moved:
        unread, unheard = ports.connect(port, b"f"), ports.connect(port, b"w")
        sent = send_until_stalled(unheard, data)
        assert sent < len(data)
        assert_echoes(ports.connect(port, b"e"), noise(2 * MIB))
        assert "port_server.py" in os.listdir(near.work)
    assert moved.bytes_down < 64 * MIB

    assert receive(unread, 40 * MIB) == bytes(40 * MIB)
    guest.write("go", "")
    unheard.shutdown(socket.SHUT_WR)
    assert receive(unheard) == sha256(data[:sent])


def test_a_reply_behind_much_data_on_a_slow_link_is_awaited(rig, guest, ports):
    slow = rig()
    port = ports.serve(guest)
    with ExitStack() as files:
        floods = [files.enter_context(open_port(slow.mnt, port)) for _ in range(10)]
        slow.wire.set(rate=300e3)
        for file in floods:
            file.write(b"f")
        floods[0].read(1)
        slow.mnt.ctl("run", "true")
        assert slow.mnt.counter("retries") == 0
        slow.wire.set(rate=0)


def test_a_stalled_write_holds_up_no_other_to_that_port(mnt, guest, ports):
    port, data = ports.serve(guest), noise(48 * MIB)
    with open_port(mnt, port, b"w") as stalled, ThreadPoolExecutor() as pool:
        writing = pool.submit(stalled.write, data)
        wait_until(lambda: not select.select([], [stalled], [], 0.3)[1], "the stall")
        with open_port(mnt, port, b"eping") as other:
            assert other.read(100) == b"ping"
        assert not writing.done()
        guest.write("go", "")
        assert writing.result() == len(data)
        os.ftruncate(stalled.fileno(), 0)
        assert stalled.readall() == sha256(data)


def test_connections_are_limited(mnt, guest, ports):
    port = ports.serve(guest)
    with ExitStack() as files:
        for _ in range(256):
            files.enter_context(open_port(mnt, port, b"e"))
        with failing_with(errno.EMFILE):
            open_port(mnt, port)
    assert "256 connections" in mnt.log()

    def reopened():
        with suppress(OSError), open_port(mnt, port, b"e!") as file:
            return file.read(1) == b"!"

    wait_until(reopened, "room for a connection")


def test_an_outage_resets_connections_and_new_ones_work(rig, guest, ports):
    near = rig("outage=1")
    port = ports.reach(near.mnt, guest)
    peer = ports.connect(port, b"e")
    assert_echoes(peer)
    near.wire.down()
    with pytest.raises(ConnectionResetError):
        receive(peer)
    near.wire.heal()
    # The connection may give up just before the link would have counted as down.
    if "the link is down, and" in near.mnt.log():
        wait_until(lambda: "the link is back" in near.mnt.log(), "the link")
    assert_echoes(ports.connect(port, b"e"))


def test_a_pause_ends_connections_and_new_ones_work_afterwards(hosted, ports):
    box, mnt = hosted()
    forward = ports.forward(mnt, ports.serve(box.server.guest()))
    peer = ports.connect(forward.ports[0], b"e")
    assert_echoes(peer)
    order(mnt, "pause")
    with pytest.raises(ConnectionResetError):
        peer.sendall(b"late")
        receive(peer)
    with pytest.raises(ConnectionResetError):
        receive(ports.connect(forward.ports[0]))
    assert "the sandbox is paused" in forward.stderr.readline()
    order(mnt, "resume")
    assert_echoes(ports.connect(forward.ports[0], b"e"))


def test_forward_listens_on_loopback_alone_and_ends_with_the_mount(mnt, ports):
    forward = ports.forward(mnt, 80, 81)
    table = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
    addresses = [line.split()[1] for line in table.splitlines() if " 0A " in line]
    for port in forward.ports:
        assert [a for a in addresses if a.endswith(f":{port:04X}")] == [f"0100007F:{port:04X}"]
    mnt.ctl("unmount")
    assert forward.wait(20) == 1 and "no longer mounted" in forward.stderr.read()


def test_a_closed_port_is_named(mnt, ports):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with failing_with(errno.ECONNREFUSED):
            open_port(mnt, port)
        assert f"nothing listens on port {port}" in mnt.log()

        forward = ports.forward(mnt, port)
        with pytest.raises(ConnectionResetError):
            receive(ports.connect(forward.ports[0]))
        assert f"port {port} of the sandbox: nothing listens" in forward.stderr.readline()


def test_a_busy_port_is_named(mnt):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        done = mnt.ctl("forward", str(port), check=False)
    assert done.returncode == 1 and f"port {port} is busy" in done.stderr
    assert done.stderr.count("\n") == 1


def test_what_is_no_port_is_refused(mnt):
    for text in ("0", "65536", "http", "80:", ":80", "1:2:3", "0.0.0.0:80", "-1", ""):
        done = mnt.ctl("forward", text, check=False)
        assert done.returncode == 2 and "LOCAL:PORT" in done.stderr, text
    for name in ("0", "080", "65536", "http", "+80", "80 "):
        assert not (mnt.path / "ports" / name).exists()
    with failing_with(errno.EINVAL):
        open(mnt.path / "ports/http", "w")
