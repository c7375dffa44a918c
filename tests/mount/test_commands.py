"""commands/: the files of a job, its inputs, and signals."""

import errno
import os
import random
import select
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from harness import run, sh, wait_until
from harness.jobs import Job, command, numbers, processes_in, until

LISTED = "cmd cwd env error exit_code pid signal status stderr stdin stdout terminal".split()


@pytest.fixture
def job(mnt, guest):
    return command(mnt, guest)


def errno_of(action, *arguments, **options):
    with pytest.raises(OSError) as raised:
        action(*arguments, **options)
    return raised.value.errno


def test_a_new_job_has_its_files_and_none_that_is_listed_blocks(job):
    assert sorted(os.listdir(job.path)) == LISTED
    assert (job.status, job.stdout, (job / "exit_code").read_text()) == ("new", b"", "")
    assert run("grep", "-rl", "new", job.path).stdout == f"{job / 'status'}\n"
    assert errno_of(job.write, stdout="x") == errno.EACCES
    assert errno_of(job.write, other="x") == errno.EPERM


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_outputs_are_exact_and_the_exit_code_is_kept(job, guest):
    data = bytes(b for byte in range(256) for b in (byte, 10)) + random.Random(1).randbytes(70000)
    guest.write("data", data)
    slowly = r"for byte in 0 1 177 377 134; do sleep 0.06; printf \\$byte; done"
    assert job.start(f"{slowly}; cat data; printf 'no newline' >&2; exit 77").wait() == 77
    assert job.stdout == (job / "stdout.follow").read_bytes() == b"\0\1\x7f\xff\\" + data
    assert (job / "stdout").stat().st_size == len(data) + 5
    assert (job.stderr, job.status, job.error) == (b"no newline", "exited", "")
    assert (job / "exit_code").read_text() == "77\n"


def test_nobody_sees_the_state_before_the_close(job):
    script = """
        for round in {1..15}; do
            echo "echo $round" >cmd
            read -r code <wait
            read -r printed <stdout
            [[ $printed == "$round" ]]
        done"""
    sh(script, cwd=job.path)


def test_a_job_starts_only_at_the_last_close(job):
    with open(job / "cmd", "wb", buffering=0) as trigger:
        trigger.write(b"echo one\n")
        os.close(os.dup(trigger.fileno()))
        assert job.status == "new"
        trigger.write(b"echo two\n")
    assert job.status != "new"
    assert (job.wait(), job.stdout) == (0, b"one\ntwo\n")


@pytest.mark.parametrize("reader", ["tail -s 0.02 -f stdout", "cat stdout.follow"])
def test_a_reader_that_came_first_sees_lines_while_the_command_runs(job, guest, reader):
    with subprocess.Popen(reader.split(), cwd=job.path, stdout=subprocess.PIPE) as reading:
        try:
            assert select.select([reading.stdout], [], [], 0.2) == ([], [], [])
            job.start(f"echo first; {until('go')}; echo second")
            assert reading.stdout.readline() == b"first\n"
            assert (job.status, (job / "exit_code").read_text()) == ("running", "")
            guest.write("go", "")
            assert reading.stdout.readline() == b"second\n"
        finally:
            reading.kill()


def test_running_again_and_removing_wait_for_the_end(job, guest):
    job.start(f"echo old; {until('go')}").await_output(b"old")
    assert errno_of(job.start, "echo new") == errno.EBUSY
    assert errno_of(shutil.rmtree, job.path) == errno.EBUSY
    assert errno_of(job.path.rmdir) == errno.EBUSY
    guest.write("go", "")
    assert (job.wait(), job.stdout) == (0, b"old\n")

    assert job.run("echo new; pwd") == f"new\n{guest.dir}\n".encode()
    spool = guest.sh(f"cd -P /var/tmp/e2bfs-*/v1/commands/{guest.name}; pwd").strip()
    run("rm", "-r", job.path)
    assert not job.path.exists() and not guest.exists(spool)


def test_an_input_can_be_moved_in_or_removed(job, tmp_path):
    job.write(env="A=1")
    (job / "env").unlink()
    (tmp_path / "script").write_text("echo moved ${A-unset}")
    assert run("mv", tmp_path / "script", job / "cmd").stderr == ""
    assert (job.wait(), job.stdout) == (0, b"moved unset\n")


def test_removing_a_new_job_releases_its_readers(job):
    with open(job / "wait") as waiting:
        job.path.rmdir()
        assert waiting.read() == "125\n"


def test_any_name_will_do(mnt, guest, mount):
    name = os.fsdecode(b"-$(touch x) *\n'\xff" + guest.name.encode())
    assert Job(mnt.path / "commands", name).run("echo hello") == b"hello\n"
    found = Job(mount().path / "commands", name, make=False)
    assert found.stdout == b"hello\n"
    shutil.rmtree(found.path)
    assert errno_of((mnt.path / "commands/pid-999999").mkdir) == errno.EINVAL


@pytest.mark.also_writeback
def test_a_job_sees_earlier_changes_and_its_own_show_at_once(mount, guest):
    mnt = mount("cache_timeout=600,no_events")
    work = mnt.at(guest)
    (work / "file").write_text("before")
    assert not (work / "made").exists() and (work / "file").stat().st_size == 6
    assert command(mnt, guest).run("cat file; echo ', after' >>file; touch made") == b"before"
    assert (work / "file").read_text() == "before, after\n"
    assert sorted(os.listdir(work)) == ["file", "made"]


def test_a_job_does_not_start_after_a_change_that_failed(mount, guest):
    guest.sh("mkdir doomed")
    mnt = mount("cache_timeout=600,no_events", writeback=True)
    assert os.listdir(mnt.at(guest) / "doomed") == []
    guest.sh("rmdir doomed")
    (mnt.at(guest) / "doomed/file").write_text("lost")
    job = command(mnt, guest)
    assert "doomed/file" in job.failure("touch ran") and not guest.exists("ran")
    assert job.run("echo reported") == b"reported\n"


def test_the_shell_is_an_ordinary_login_shell(mnt, guest):
    job = Job(mnt.path / "commands", guest.name)
    script = 'shopt -q login_shell; echo $? $# "$(umask)" "${LC_ALL-unset}"; [[ $PWD == ~ ]]; cat'
    assert job.run(script) in (b"0 0 0022 unset\n", b"0 0 0002 unset\n")
    assert job.run("pwd", cwd=f"~/{guest.name}\r\n") == f"{guest.dir}\n".encode()
    assert job.run("\ufeffif true\r\nthen echo fine\r\nfi\r\n") == b"fine\n"


@pytest.fixture
def profiled(mount, private_server):
    """profiled(text) gives a job and its guest, in a sandbox with that ~/.bash_profile."""
    server = private_server()
    guest = server.guest()
    job = command(mount(server=server), guest)

    def with_profile(text):
        guest.write("../.bash_profile", text + "\n")
        return job, guest

    return with_profile


def test_no_profile_keeps_a_command_from_running_in_silence(profiled):
    harmless = ("set -- x", "shift", "cd /", "set -euC", "read -r line", "exec 3>&- 4>&- 9>&-")
    for profile in harmless:
        job, guest = profiled(profile)
        expected = f"0 {guest.dir} it's\ninput\n".encode()
        assert job.run('echo $# $PWD "$A"; cat', env='A="it\'s"', stdin="input\n") == expected
    for profile in ("exec sh", "exit", "exit 3", "set -e; false"):
        job, guest = profiled(profile)
        assert "profile" in job.failure("touch ran", stdin="touch ~/*/input-ran\n")
    assert guest.listdir() == []


def test_env_files_as_people_save_them(job):
    env = "\ufeff# note\r\nexport A = 'it is $HOME'\r\n\r\nB=\"two\\nlines\" # why\r\nPATH=/x:/bin"
    assert job.run('printf "%s|" "$A" "$B" "$PATH"', env=env) == b"it is $HOME|two\nlines|/x:/bin|"


def test_no_input_reaches_a_script_that_envd_logs(job, guest):
    job.start(f"echo started s3cr3t-{guest.name}; {until('go')}", env=f"A=s3cr3t-{guest.name}")
    job.await_output(b"started")
    assert f"s3cr3t-{guest.name}" not in guest.sh("cat /proc/[0-9]*/cmdline || true")
    guest.write("go", "")


def test_no_variable_reaches_the_disk_that_a_snapshot_copies(job, guest, mount):
    secret = f"s3cr3t-{guest.name}"
    search = f"grep -rls -D skip {secret} /var/tmp/e2bfs-* /dev/shm || true"
    job.start(f"echo ${{#A}}; {until('go')}", env=f"A={secret}").await_output(b"\n")
    assert guest.sh(search) == ""
    guest.write("go", "")
    assert job.wait() == 0 and guest.sh(search) == ""
    assert job.run("echo ${#A}") == b"%d\n" % len(secret)

    elsewhere = command(mount(), guest, make=False)
    assert (elsewhere / "env").read_text().splitlines()[1:] == ["A"]
    assert "env, line 2" in elsewhere.failure("touch ran") and not guest.exists("ran")
    assert elsewhere.run("echo $A", env="A=again") == b"again\n"


def test_long_inputs_of_ended_jobs_take_no_memory(mount, guest, environment):
    options = environment.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    mnt = mount("memory=8M", "log_cache=1M", env={"ASAN_OPTIONS": options})

    def resident():
        with open(f"/proc/{mnt.pid}/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    scripts = [f"echo {number}; exit\n".ljust(4_000_000, "#") for number in range(16)]
    jobs = [command(mnt, guest, f"-{number}") for number in range(len(scripts))]
    before = resident()
    for number, job in enumerate(jobs):
        assert job.run(scripts[number]) == b"%d\n" % number
    grown = resident() - before
    for job, script in zip(jobs, scripts):
        assert (job / "cmd").stat().st_size == len(script) and (job / "cmd").read_text() == script
        shutil.rmtree(job.path)
    assert grown < 32 << 20


def test_bad_inputs_fail_with_a_sentence(job, guest):
    assert "env, line 2" in job.failure("touch ran", env="A=1\nnot a setting\n")
    assert "cwd is not a directory" in job.failure("touch ran", env="", cwd="/missing")
    assert "UTF-16" in job.failure("touch ran".encode("utf-16"), cwd=guest.dir)
    assert errno_of(job.start, "touch ran\n" + "#" * (4 << 20)) == errno.EFBIG
    assert job.wait() == 125 and "4 MiB" in job.error
    assert guest.listdir() == []
    assert job.run("echo mended") == b"mended\n" and job.error == ""


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_stdin_written_before_the_start_serves_one_run(job):
    data = random.Random(2).randbytes(3 << 20)
    job.write(stdin="replaced")
    assert job.run("cat /dev/stdin", stdin=data) == data
    assert job.run("cat") == b""


@pytest.mark.also_dormice
def test_stdin_streams_until_its_last_writer_closes(job):
    with open(job / "stdin", "wb", buffering=0) as stdin:
        job.start('while read -r line; do echo "got $line"; done; echo end')
        for word in (b"one", b"two"):
            stdin.write(word + b"\n")
            job.await_output(b"got " + word)
        assert job.status == "running"
    assert (job.wait(), job.stdout) == (0, b"got one\ngot two\nend\n")


def test_stdin_breaks_like_a_pipe(job, guest):
    with open(job / "stdin", "wb", buffering=0) as stdin:
        job.start("head -c 1")
        assert errno_of(lambda: [stdin.write(b"x" * 65536) for _ in range(9999)]) == errno.EPIPE
    assert (job.wait(), job.stdout) == (0, b"x")
    job.start(until("go"))
    assert errno_of(job.write, stdin="late") == errno.EPIPE
    guest.write("go", "")


@pytest.mark.parametrize(
    "signal, code",
    [
        pytest.param("INT\n", 130, marks=[pytest.mark.also_busybox, pytest.mark.also_dormice]),
        ("sigterm", 143),
        ("9\r\n", 137),
    ],
)
def test_a_signal_reaches_all_of_a_command(job, guest, signal, code):
    own_group = "bash -c 'set -m; (echo ready; exec sleep 300) & wait'"
    job.start(f"sleep 300 | {own_group} | cat; echo survived").await_output(b"ready")
    job.write(signal=signal)
    assert (job.wait(), job.status, job.stdout) == (code, "exited", b"ready\n")
    wait_until(lambda: not processes_in(guest, guest.dir), "its processes to end")


def test_signals_can_be_handled_sent_early_or_refused(job):
    assert errno_of(job.write, signal="INT\n") == errno.ESRCH
    job.start("trap 'echo handled; exit 3' USR1; echo $$; while :; do sleep 0.05; done")
    job.await_output(b"\n")
    assert job.stdout == (job / "pid").read_bytes()
    assert errno_of(job.write, signal="LOUDLY\n") == errno.EINVAL
    job.write(signal="USR1\n")
    assert job.wait() == 3 and job.stdout.endswith(b"handled\n")

    job.start("sleep 300").write(signal="TERM\n")
    assert job.wait() == 143


@pytest.mark.also_busybox
def test_the_outputs_can_be_opened_by_name(job):
    assert job.run("echo a; echo b >/dev/stdout; echo c >&2; echo d >/dev/stderr") == b"a\nb\n"
    assert job.stderr == b"c\nd\n"


@pytest.mark.also_busybox
def test_a_background_child_does_not_hold_back_the_end(job, guest):
    assert job.run(f"{{ {until('go')}; echo late; }} & seq 100000") == numbers(1, 100000)
    guest.write("go", "")
    job.await_output(b"\nlate\n")


@pytest.mark.also_busybox
def test_an_open_log_shows_what_a_background_child_prints(job, guest):
    job.run(f"{{ {until('go')}; echo late; }} &")
    with open(job / "stdout", "rb", buffering=0) as log:
        time.sleep(0.3)  # The survey that the open may have begun must not find the line.
        guest.write("go", "")
        assert wait_until(log.read, "the line") == b"late\n"


@pytest.mark.also_busybox
def test_a_signal_reaches_a_child_that_outlived_the_shell(job, guest):
    job.start("(trap '' TERM; echo ready; exec sleep 300); :").await_output(b"ready")
    job.write(signal="TERM\n")
    assert job.wait() == 143 and processes_in(guest, guest.dir)
    job.write(signal="KILL\n")
    wait_until(lambda: not processes_in(guest, guest.dir), "the child to end")
    job.run("true")
    assert errno_of(job.write, signal="KILL\n") == errno.ESRCH


@pytest.mark.also_busybox
def test_a_child_of_a_removed_command_lives_on_and_fills_no_disk(job, guest):
    job.run(f"{{ {until('go')}; seq 50000 && touch survived; }} &")
    guest.sh(f"ln /var/tmp/e2bfs-*/v1/commands/{guest.name}/stdout /var/tmp/{guest.name}")
    job.path.rmdir()
    guest.write("go", "")
    wait_until(lambda: guest.exists("survived"), "the child to print")
    assert guest.sh(f"wc -c </var/tmp/{guest.name}; rm /var/tmp/{guest.name}").strip() == "0"


def test_status_json_names_the_jobs(job, mnt, guest):
    job.start("exit 4").wait()
    listed = {"path": f"commands/{guest.name}", "status": "exited", "exit_code": 4}
    assert listed in mnt.status()["jobs"]


@pytest.mark.also_dormice
def test_the_commands_of_others_show_as_pid_n(mount, guest):
    commands = mount("cache_timeout=0").path / "commands"
    script = f"# {guest.name}\nuntil [[ -e go ]]; do echo tick; sleep 0.05; done; exit 5"

    def find():
        for path in commands.glob("pid-*"):
            with suppress(FileNotFoundError):
                if (path / "cmd").read_text() == script + "\n":
                    return Job(commands, path.name, make=False)

    with ThreadPoolExecutor() as pool:
        other = pool.submit(guest.run, script, check=False)
        try:
            job = wait_until(find, "the command to be listed")
            assert job.status == "running" and (job / "stdout").stat().st_size == 0
            assert job.path.name == "pid-" + (job / "pid").read_text().strip()
            assert errno_of(job.write, signal="INT\n") == errno.EINVAL
            with open(job / "stdout.follow", "rb") as output:
                assert output.readline() == b"tick\n"
                guest.write("go", "")
                assert job.wait() == 5
        finally:
            guest.write("go", "")
    assert other.result().returncode == 5
    shutil.rmtree(job.path)
