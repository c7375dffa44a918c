"""What e2bfs 0.1.0 left in the spool opens whole. data/spool-v1.json was recorded from it."""

import errno
import json
import os
import shutil
import time
from pathlib import Path

import pytest
from harness import wait_until
from harness.jobs import Job

RECORDED = json.loads((Path(__file__).parent.parent / "data/spool-v1.json").read_text())


@pytest.fixture
def guest(private_server):
    """In the home, where the recorded commands ran."""
    client = private_server().guest()
    client.dir = os.path.dirname(client.dir)
    return client


@pytest.fixture
def restore(guest, mount):
    """restore(name) puts a recorded run in the spool. A running one gets its supervisor again."""
    spool = guest.sh("umask 077; s=/var/tmp/e2bfs-$UID/v1; mkdir -p $s/commands; echo $s").strip()
    commands = mount("cache_timeout=0", server=guest.server).path / "commands"

    def put(name):
        run = RECORDED[name]["run"]
        for file, content in RECORDED[name]["files"].items():
            guest.write(f"{spool}/runs/{run}/{file}", content.encode("latin-1"))
        script = f"cd {spool}/runs/{run}; mkfifo alive; ln -s ../runs/{run} ../../commands/{name}"
        if name == "running":
            script += "; : >stdout; exec 9<>alive; setsid bash supervisor </dev/null &>/dev/null &"
        guest.sh(script)
        return Job(commands, name, make=False)

    return put


def test_ended_commands(restore):
    job = restore("ended")
    assert (job.status, job.wait()) == ("exited", 3)
    assert (job.stdout, job.stderr) == (b"b c\n\0\xff", b"problem\n")
    inputs = [(job / name).read_text() for name in ("cwd", "env", "terminal")]
    assert inputs == ["/tmp\n", "A='b c'\n", ""]
    assert (job / "cmd").read_text().endswith("exit 3")
    assert job.run('echo "$A" "$PWD"') == b"b c /tmp\n"

    job = restore("failed")
    assert (job.status, job.wait()) == ("failed", 125) and "cwd is not" in job.error
    shutil.rmtree(job.path)


def test_a_running_command_and_the_child_that_it_leaves(restore, guest):
    job = restore("running").await_output(b"one\n")
    assert job.status == "running"
    with pytest.raises(OSError) as refusal:
        job.path.rmdir()
    assert refusal.value.errno == errno.EBUSY

    guest.write("go", "")
    assert (job.wait(), job.stdout) == (7, b"one\ntwo\n")
    guest.write("late", "")
    job.await_output(b"three\n")

    guest.sh("ln /var/tmp/e2bfs-*/v1/commands/running/stdout /var/tmp/log")
    job.path.rmdir()
    guest.write("gone", "")
    wait_until(lambda: guest.exists("survived"), "the child to print")
    assert guest.read("/var/tmp/log") == b"one\ntwo\nthree\n"


def test_a_running_command_takes_a_signal(restore):
    job = restore("running").await_output(b"one\n")
    job.write(signal="TERM\n")
    assert job.wait() == 143


def test_one_name_among_thousands_costs_no_listing(restore, guest, link, mount):
    restore("ended")
    guest.sh(
        f"""cd /var/tmp/e2bfs-*/v1/commands
        mkdir links; cd links; ln -s ../runs/{RECORDED["ended"]["run"]} 0
        python3 -c 'import os; [os.symlink(os.readlink("0"), f"../{{n}}") for n in range(5000)]'
        rm -r ../links"""
    )
    wire = link(guest.server)
    mnt = mount(server=guest.server, url=wire.url)
    with wire.measure() as moved:
        assert Job(mnt.path / "commands", "4999", make=False).wait() == 3
        assert mnt.ctl("run", "echo hello").stdout == "hello\n"
    assert moved.bytes_down < 20_000
    assert len(os.listdir(mnt.path / "commands")) == 5001

    guest.sh("rm /var/tmp/e2bfs-*/v1/commands/7")
    time.sleep(1)
    with wire.measure() as moved:
        assert not (mnt.path / "commands/7").exists()
        assert mnt.ctl("run", "echo hello").stdout == "hello\n"
    assert moved.bytes_down < 20_000
    with wire.measure() as moved:
        assert mnt.ctl("logs", "8").returncode == 0
        assert sum((mnt.path / "commands" / str(n)).exists() for n in range(5000)) == 4999
    assert moved.requests < 200
