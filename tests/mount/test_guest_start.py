"""e2bfs-guest starts wherever it can, and a sentence says why if it cannot."""

import os

import pytest

from harness import BUILD, E2BFS, is_mounted, mounts, program, quote, run, sh
from harness.rig import MIB, assert_same, noise
from harness.tampering import Tamperer
from harness.trees import describe, make_tree


@pytest.fixture
def refusal(environment, tmp_path):
    """refusal(server, url=) is the one sentence with which a mount fails."""

    def attempt(server, url=None):
        env = {**environment, "E2BFS_TOKEN": server.token}
        done = run(E2BFS, "-f", url or server.url, tmp_path, env=env, check=False, timeout=50)
        assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
        assert not is_mounted(tmp_path)
        return done.stderr

    return attempt


def test_an_unknown_architecture_is_named(private_server, refusal):
    sandbox = private_server()
    with Tamperer(sandbox) as proxy:
        proxy.prelude = "HOSTTYPE=riscv64"
        assert "'riscv64', and e2bfs-guest is built for" in refusal(sandbox, proxy.url)
    assert program.programs(sandbox.guest()) == []


@pytest.mark.also_busybox
def test_no_place_that_allows_execution_is_named(noexec_server, refusal):
    sandbox = noexec_server()
    assert "allow execution" in refusal(sandbox)
    assert program.programs(sandbox.guest()) == []


@pytest.mark.also_busybox
@pytest.mark.parametrize(
    "closed, place",
    [(["/var/tmp"], "/tmp/"), (["/var/tmp", "/tmp", "/dev/shm"], "/home/user/.cache/")],
)
def test_another_place_is_found(noexec_server, mount, closed, place):
    sandbox = noexec_server(*closed)
    program.assert_serves(mount(server=sandbox))
    (path,) = program.programs(sandbox.guest())
    assert path.startswith(place)


@pytest.mark.also_old_envd
@pytest.mark.parametrize("filling", ["cat /dev/zero >full", "touch {1..99}"], ids=["room", "inode"])
def test_it_starts_on_a_full_disk(small_disk, mount, filling):
    sandbox = small_disk(4 * MIB, inodes=60)
    guest = sandbox.guest()
    assert guest.run(filling, check=False).returncode != 0
    work = mount(server=sandbox, writeback=False).at(guest)
    sh('rm "$1"/*', work)
    assert guest.listdir() == []
    (work / "new").write_text("room")
    assert guest.read("new") == b"room"


DAMAGE = {
    "empty": ": >$program",
    "truncated": "truncate -s 100000 $program",
    "longer": "echo more >>$program",
    "altered": "printf X | dd of=$program bs=1 seek=$(($(wc -c <$program) - 9)) conv=notrunc",
    "another": "echo 'echo hello' >$program",
    "stuck": "printf '#!/bin/bash\\nexec sleep 1000' >$program",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_program_is_replaced(private_server, mount, damage):
    sandbox = private_server()
    guest = sandbox.guest()
    mount(server=sandbox).unmount()
    program.await_exit(guest)
    (path,) = program.programs(guest)
    intact = guest.sha256(path)
    guest.sh(f"program={path}; {DAMAGE[damage]}")
    assert guest.sha256(path) != intact

    program.assert_serves(mount(server=sandbox))
    assert guest.sha256(path) == intact


def test_a_program_that_is_always_damaged_is_named(private_server, refusal):
    sandbox = private_server()
    with Tamperer(sandbox) as proxy:
        proxy.prelude = 'cat() { command cat "$@" | head -c 100000; }'
        assert "damaged in the sandbox" in refusal(sandbox, proxy.url)


@pytest.mark.parametrize("redirection", ["", ">&2"], ids=["output", "error"])
def test_a_shell_that_never_stops_printing_is_named(private_server, refusal, redirection):
    sandbox = private_server()
    with Tamperer(sandbox) as proxy:
        proxy.prelude = f"yes {redirection}"
        assert "does not stop printing" in refusal(sandbox, proxy.url)


def test_too_few_process_slots_are_named(few_processes, refusal):
    assert "no more threads" in refusal(few_processes(5))


@pytest.mark.parametrize("fault", [502, "cut"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_first_start_survives_a_fault_at_each_step(private_server, link, mount, fault, when):
    sandbox = private_server()
    for skip in range(3):
        wire = link(sandbox)
        wire.inject(fault, when=when, skip=skip, count=1)
        mnt = mount(server=sandbox, url=wire.url)
        program.assert_serves(mnt)
        mnt.unmount()
        assert wire.counters().injected == 1
        sandbox.guest().sh(f"rm -rf {program.SPOOLS}")


def test_mounts_of_two_releases_share_a_sandbox(private_server, mount, monkeypatch, tmp_path):
    sandbox, other = private_server(), tmp_path / "e2bfs"
    guest, data = sandbox.guest(), noise(6 * MIB)
    other.write_bytes(E2BFS.read_bytes().replace(b"taken its socket", b"taken its SOCKET"))
    other.chmod(0o755)

    ours = mount("cache_timeout=0", server=sandbox, writeback=False)
    with open(ours.at(guest) / "ours", "wb", buffering=0) as unfinished:
        unfinished.write(data)
        with monkeypatch.context() as patch:
            patch.setattr(mounts, "E2BFS", other)
            theirs = mount(server=sandbox)
        assert len(program.programs(guest)) == 2
        assert os.listdir(theirs.at(guest)) == []
        theirs.ctl("run", "--detach", "theirs", "echo theirs")
        (theirs.at(guest) / "theirs").write_bytes(data)
        theirs.unmount()
    assert_same(guest.read("ours"), data)
    assert_same((ours.at(guest) / "theirs").read_bytes(), data)
    assert (ours.path / "commands/theirs/stdout.follow").read_text() == "theirs\n"
    program.send_signal(guest, "KILL")
    program.assert_serves(ours)
    assert len(program.programs(guest)) == 2


# The program runs itself to supervise a command, which the kernel cannot do for another processor.
# So the process that stays comes from a copy, and a script then takes that copy's place.
EMULATE = """exec() {
    [[ -e /tmp/first ]] && builtin exec $emulator "${@:3}"
    cp "$3" /tmp/first && builtin exec $emulator /tmp/first "${@:4}"
}"""


def test_the_other_architecture_works(private_server, mount, ports, tmp_path):
    other, emulator = program.OTHER_MACHINE, program.other_emulator()
    sandbox, tree, data = private_server(), make_tree(tmp_path / "tree"), noise(6 * MIB)
    guest = sandbox.guest()
    with Tamperer(sandbox) as proxy:
        proxy.prelude = f"HOSTTYPE={other} emulator={emulator}\n{EMULATE}"
        mnt = mount(server=sandbox, url=proxy.url, writeback=False)
        (path,) = program.programs(guest)
        assert guest.read(path) == (BUILD / f"fs/guest/e2bfs-guest-{other}").read_bytes()

        supervisor = f"#!/bin/sh\nexec {emulator} -0 e2bfs-command {path}"
        guest.sh(f"rm /tmp/first; echo {quote(supervisor)} >/tmp/first; chmod +x /tmp/first")
        program.assert_serves(mnt)
        sh('cp -a "$1" "$2"', tree, mnt.at(guest))
        assert describe(guest, "tree") == describe(tree)
        second = mount(server=sandbox, url=proxy.url)
        assert describe(second.at(guest), "tree") == describe(tree)
        second.unmount()
        (mnt.at(guest) / "large").write_bytes(data)
        assert_same(guest.read("large"), data)
        with open(mnt.path / f"ports/{ports.serve(guest)}", "r+b", buffering=0) as port:
            port.write(b"eping")
            assert port.read(10) == b"ping"
        mnt.unmount()
