"""Commands lose no output and start once, whatever happens to the link, the mount or a disk."""

import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from harness import wait_until
from harness.jobs import KILL_GUEST, Job, command, numbers, processes_in, until

HOG = """
import os, sys, time
def fill():
    try:
        while os.fork():
            pass
        time.sleep(300)
    except BlockingIOError:
        pass
fill(); print("full", flush=True); time.sleep(45); fill(); print("still full"); sys.exit(42)
"""


def spool_of(guest):
    return f"/var/tmp/e2bfs-*/v1/commands/{guest.name}"


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_cut_connections_lose_and_double_nothing(link, mount, guest):
    wire = link(rate=4e6)
    job = command(mount(url=wire.url), guest)
    wire.set(cut_every=0.25)
    trickle = "for i in {0..19}; do seq ${i}001 $((i + 1))000 | tee /dev/stderr; sleep 0.06; done"
    job.start(f"echo x >>starts; {trickle}; cat", stdin=numbers(20001, 300000))
    assert job.wait() == 0, job.error
    assert job.stdout == numbers(1, 300000) and job.stderr == numbers(1, 20000)
    assert guest.read("starts") == b"x\n" and wire.counters().cuts > 3


@pytest.mark.parametrize("fault", [502, "cut"])
def test_a_start_whose_reply_is_lost_happens_once(link, mount, guest, fault):
    wire = link()
    job = command(mount(url=wire.url), guest)
    wire.inject(fault, when="after", path="/files", count=3)
    assert job.run("echo x >>starts; echo done") == b"done\n"
    assert guest.read("starts") == b"x\n" and wire.counters().injected > 0


def test_a_start_is_not_repeated_though_all_trace_of_it_is_gone(link, mount, private_server):
    server = private_server()
    guest, wire = server.guest(), link(server, rtt=0.2)
    job = command(mount(server=server, url=wire.url), guest)
    # It takes its files and e2bfs-guest with it before the start can be answered.
    wire.inject("cut", when="after", path="/files", count=2)
    job.start(f"{KILL_GUEST}; echo x >>starts; rm -rf /var/tmp/e2bfs-*/v1/{{runs,commands}}")
    assert job.wait() == 125 and "were deleted" in job.error
    assert guest.read("starts") == b"x\n"


@pytest.mark.timeout(120)
def test_killing_e2bfs_guest_loses_and_doubles_nothing(mount, private_server):
    server = private_server()
    guest, mnt, over = server.guest(), mount(server=server), threading.Event()
    moments, text = random.Random(4), numbers(1, 200000)
    count_signals = "n=0; trap '((++n)); echo $n' USR1; echo; while :; do read -t 1 <>gate; done"
    counter = command(mnt, guest, "-counter").start(f"mkfifo gate; {count_signals}")
    counter.await_output(b"\n")

    def kill_now_and_then():
        kills = 0
        while not over.wait(moments.uniform(0.05, 0.4)):
            kills += len(guest.sh(KILL_GUEST).split())
        return kills

    def run_many(lane):
        job = command(mnt, guest, f"-{lane}")
        for turn in range(8):
            with open(job / "stdin", "wb", buffering=0) as stdin:
                stdin.write(text[:1000])
                job.start(f"echo {lane} {turn} >>starts; cat; sleep 0.02; seq 9 >&2; exit {turn}")
                stdin.write(text[1000:])
            assert job.wait() == turn, job.error
            assert job.stdout == text and job.stderr == numbers(1, 9)
        shutil.rmtree(job.path)

    with ThreadPoolExecutor() as pool:
        killer = pool.submit(kill_now_and_then)
        try:
            lanes = [pool.submit(run_many, lane) for lane in range(3)]
            for count in range(1, 21):
                counter.write(signal="USR1\n")
                counter.await_output(b"\n%d\n" % count)
            for lane in lanes:
                lane.result()
        finally:
            over.set()
    counter.write(signal="KILL\n")
    assert (counter.wait(), counter.stdout) == (137, b"\n" + numbers(1, 20))
    starts = sorted(guest.read("starts").decode().splitlines())
    assert starts == [f"{lane} {turn}" for lane in range(3) for turn in range(8)]
    assert killer.result() > 0


@pytest.mark.timeout(120)
def test_a_command_that_holds_every_process_slot_has_its_true_exit_code(mount, few_processes):
    server = few_processes(40)
    guest, mnt = server.guest(), mount("cache_timeout=0", server=server)
    job, late = command(mnt, guest), command(mnt, guest, "-late")
    guest.write("hog.py", HOG)
    job.start("exec python3 hog.py").await_output(b"full")
    assert "no room for another process" in late.failure("true")
    assert job.path.name in os.listdir(mnt.path / "commands")
    assert os.listdir(mnt.at(guest)) == ["hog.py"]
    assert (job.wait(), job.stdout) == (42, b"full\nstill full\n")
    job.write(signal="KILL\n")
    wait_until(lambda: late.start("true").wait() == 0, "a free slot")


def test_a_follower_outlasts_an_outage(link, mount, guest):
    wire = link()
    mnt = mount("outage=1", url=wire.url)
    job, late = command(mnt, guest), command(mnt, guest, "-late")
    job.start(f"seq 1000; {until('go')}; seq 1001 2000; touch over; exit 9")
    job.await_output(b"1000\n")
    wire.down()
    guest.write("go", "")
    wait_until(lambda: guest.exists("over") and "link is down" in mnt.log(), "the outage")
    assert (job.status, job.stdout) == ("running", numbers(1, 1000))
    assert "link is down" in late.failure("touch ran")

    wire.heal()
    assert (job.wait(), job.stdout) == (9, numbers(1, 2000))
    assert not guest.exists("ran")


@pytest.mark.also_busybox
def test_a_command_ends_while_the_mount_is_dead(mount, guest):
    first = mount()
    script = f"seq 50000; {until('go')}; seq 50001 99999; echo e >&2; exit 200"
    command(first, guest).start(script, env="A='b c'").await_output(b"50000\n")
    first.kill()
    guest.write("go", "")

    job = command(mount(), guest, make=False)
    assert (job.wait(), job.stdout, job.stderr) == (200, numbers(1, 99999), b"e\n")
    assert (job / "cmd").read_text() == script
    assert job.run('echo "$A" "$PWD"', env="A='b c'") == f"b c {guest.dir}\n".encode()


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_an_unmount_leaves_the_command_and_its_supervisor_alone(mount, guest):
    first = mount()
    command(first, guest).start(f"echo one; {until('go')}; echo two").await_output(b"one")
    command(first, guest, "-last").start("cat >last", stdin="just in time")
    first.unmount()
    wait_until(lambda: guest.exists("last") and guest.read("last") == b"just in time")

    (supervisor,) = processes_in(guest, f"$(realpath {spool_of(guest)})")
    assert guest.sh(f"cat /proc/{supervisor}/cmdline") == "e2bfs-command\0"
    job = command(mount(), guest, make=False)
    assert (job.status, job.stdout) == ("running", b"one\n")
    guest.write("go", "")
    assert (job / "stdout.follow").read_bytes() == b"one\ntwo\n"


def test_two_mounts_share_their_commands(mount, guest):
    one, other = mount("cache_timeout=0"), mount("cache_timeout=0")
    here, rival = command(one, guest), command(mount(), guest)
    here.start("echo first; sleep 300").await_output(b"first")
    assert "another mount" in rival.failure("echo rival")

    there = command(other, guest, make=False)
    there.write(signal="TERM\n")
    assert (here.wait(), there.wait(), there.stdout) == (143, 143, b"first\n")
    assert there.run("echo second") == b"second\n"
    here.await_output(b"second")
    shutil.rmtree(there.path)
    assert guest.name not in os.listdir(one.path / "commands")


@pytest.mark.parametrize("look", ["wait", "logs", "signal", "removed"])
def test_the_first_look_shows_what_another_mount_has_done(link, mount, guest, look):
    mnt = mount("cache_timeout=0.1", url=link(rtt=0.04).url)
    here = command(mnt, guest)
    assert here.run("echo old") == b"old\n"
    there = command(mount(), guest, make=False)
    if look == "removed":
        there.path.rmdir()
    elif look == "signal":
        there.start("echo new; sleep 300").await_output(b"new")
    else:
        there.start("echo new; exit 9").wait()
    time.sleep(0.1)

    if look == "wait":
        assert here.wait() == 9
    elif look == "logs":
        assert mnt.ctl("logs", "-f", guest.name).stdout == "new\n"
    elif look == "signal":
        mnt.ctl("signal", guest.name)
        assert there.wait() == 143
    else:
        assert not here.path.exists()


def test_a_look_from_inside_the_job_shows_the_new_run(mount, guest):
    here = command(mount("cache_timeout=0"), guest)
    here.run("true")
    directory = os.open(here.path, os.O_RDONLY)
    try:
        command(mount(), guest, make=False).start("exit 9").wait()
        with open(os.open("wait", os.O_RDONLY, dir_fd=directory)) as code:
            assert code.read() == "9\n"
    finally:
        os.close(directory)


@pytest.mark.parametrize("trouble", ["down", "silent"])
def test_an_ended_job_stays_readable_in_an_outage(link, mount, guest, trouble):
    wire = link()
    job = command(mount("cache_timeout=0", "outage=600", url=wire.url), guest)
    assert job.run("echo kept") == b"kept\n"
    if trouble == "down":
        wire.down()
    else:
        wire.set(silent=True)
    # Were each to wait, the test would run out of time.
    for _ in range(100):
        assert (job.wait(), job.stdout) == (0, b"kept\n")
    wire.heal()
    wire.cut()


def test_an_ended_job_stays_readable_in_a_pause(hosted, private_server):
    box, mnt = hosted("cache_timeout=0", server=private_server(), exclusive=True)
    job = Job(mnt.path / "commands", "job")
    assert job.run("echo kept") == b"kept\n"
    box.pause()
    assert (job.wait(), job.stdout, box.resumes) == (0, b"kept\n", 0)
    box.resume()


def test_a_command_whose_supervisor_dies_has_failed(mnt, guest):
    job = command(mnt, guest)
    assert "end is unknown" in job.failure("echo before; sleep 0.1; kill -KILL $PPID")
    assert job.stdout == b"before\n"


def test_only_kill_harms_the_supervisor(mnt, guest):
    script = "echo one; for s in HUP INT QUIT TERM USR1; do kill -$s $PPID; done; sleep 0.1; seq 1"
    assert command(mnt, guest).run(script) == b"one\n1\n"


def test_a_command_that_deletes_its_spool_keeps_its_error_and_output(mount, guest):
    mnt = mount("cache_timeout=0")
    job = command(mnt, guest)
    job.start(f"echo one; {until('go')}; rm -r $(realpath {spool_of(guest)}) {spool_of(guest)}")
    job.await_output(b"one")
    guest.write("go", "")
    assert job.wait() == 125 and guest.name in os.listdir(mnt.path / "commands")
    assert "were deleted" in job.error and job.stdout == b"one\n"
    shutil.rmtree(job.path)


def cache_size(mnt):
    descriptors = (f"/proc/{mnt.pid}/fd/{fd}" for fd in os.listdir(f"/proc/{mnt.pid}/fd"))
    kept = [path for path in descriptors if "e2bfs-logs" in os.path.realpath(path)]
    return sum(os.stat(path).st_size for path in kept)


def test_output_past_log_cache_is_fetched_again(mount, guest):
    mnt = mount("log_cache=1M")
    job, expected = command(mnt, guest), numbers(1, 1500000)
    with open(job / "stdout.follow", "rb") as stopped_reader:
        job.start("seq 1500000").wait()
        assert stopped_reader.read() == expected
    with open(job / "stdout", "rb", buffering=0) as log:
        for offset in random.Random(3).sample(range(len(expected)), 30):
            assert os.pread(log.fileno(), 5000, offset) == expected[offset:][:5000]
    assert 0 < cache_size(mnt) <= 1 << 20


def test_a_huge_log_costs_only_what_is_read(link, mount, guest):
    assert command(mount(), guest).run("echo start") == b"start\n"
    guest.sh(f"cd {spool_of(guest)}; truncate -s 10G stdout; echo end >>stdout")
    wire = link()
    job = command(mount(url=wire.url), guest, make=False)
    try:
        assert (job / "stdout").stat().st_size == (10 << 30) + 4
        with wire.measure() as moved, open(job / "stdout", "rb", buffering=0) as log:
            assert os.pread(log.fileno(), 100, 10 << 30) == b"end\n"
        assert moved.bytes_down < 1 << 20
    finally:
        shutil.rmtree(job.path)


def test_a_command_that_fills_the_disk_fails_and_can_be_removed(mount, small_disk):
    server = small_disk(16 << 20)
    mnt = mount("log_cache=1M", server=server)
    room = int(server.guest().sh("echo $(($(stat -f -c '%a * %S' .)))"))
    job, next_job = (Job(mnt.path / "commands", name) for name in ("yes", "next"))
    assert "disk is full" in job.failure("yes")
    assert len(job.stdout) > room - (64 << 10) and cache_size(mnt) <= 1 << 20
    shutil.rmtree(job.path)
    assert next_job.run("echo room") == b"room\n"


@pytest.mark.timeout(180)
def test_200_commands_with_a_blocked_reader_each(mount, private_server):
    server = private_server()
    guest, mnt = server.guest(), mount(server=server)
    guest.sh("mkfifo gate")
    jobs = [command(mnt, guest, f"-{number}") for number in range(200)]
    with ThreadPoolExecutor(len(jobs)) as pool, ExitStack() as on_failure:
        on_failure.callback(mnt.kill)
        outputs = [pool.submit((job / "stdout.follow").read_bytes) for job in jobs]
        for number, job in enumerate(jobs):
            job.start(f"exec <>gate; echo {number}; read -rn 1")
        wait_until(lambda: all(job.stdout for job in jobs), "all to start", 150, interval=0.5)
        assert len(os.listdir(mnt.path / "commands")) == 200
        assert os.listdir(mnt.at(guest)) == ["gate"]
        assert not any(output.done() for output in outputs)
        guest.sh("printf %200s >gate")
        assert [int(output.result()) for output in outputs] == list(range(200))
        on_failure.pop_all()
