"""e2bctl run, code, jobs, logs and signal."""

import os
import random
import signal
import subprocess

import pytest
from harness import E2BCTL, sh, wait_until
from harness.account import order
from harness.jobs import Job, command, processes_in, until


def own_jobs(guest):
    """Those that ran in the guest's directory and are still in the sandbox."""
    return guest.sh(f"grep -ls {guest.name} /var/tmp/e2bfs-*/v1/commands/e2bctl-*/inputs || :")


@pytest.mark.also_dormice
def test_run_passes_everything_and_leaves_nothing(mnt, guest, work):
    data = random.Random(1).randbytes(2 << 20)
    words = ("pwd", ">&2;", "cat;", "exit", "3")
    done = mnt.ctl("run", *words, input=data, cwd=work, text=False, check=False)
    assert (done.returncode, done.stderr) == (3, f"{guest.dir}\n".encode())
    assert done.stdout == data
    wait_until(lambda: own_jobs(guest) == "", "the job to be removed")


def test_run_starts_at_home_when_we_are_outside_the_mount(mnt):
    assert mnt.ctl("run", "[[ $PWD == ~ ]] && echo", "-n", "home").stdout == "home"


def test_run_passes_ctrl_c_and_does_not_wait_for_its_input(mnt):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    script = "trap 'echo caught; exit 7' INT; echo ready; while :; do sleep 0.05; done"
    words = ["env", "--default-signal=INT", E2BCTL, "-m", mnt.path, "run", script]
    with subprocess.Popen(words, env=mnt.env, **pipes) as running:
        assert running.stdout.readline() == b"ready\n"
        running.send_signal(signal.SIGINT)
        assert (running.wait(), running.stdout.read()) == (7, b"caught\n")


def test_run_ends_with_its_pipeline(mnt):
    endless = "while echo y; do sleep 0.02; done"
    script = '"$1" -m "$2" run "$3" | head -1 || echo "${PIPESTATUS[0]}"'
    assert sh(script, E2BCTL, mnt.path, endless, env=mnt.env) == "y\n141\n"


def test_run_ends_a_command_that_ignores_a_broken_pipe(mnt, guest, work):
    endless = "(trap '' PIPE; while echo y; do sleep 0.02; done); :"
    sh('"$1" run "$2" | head -1 || :', E2BCTL, endless, env=mnt.env, cwd=work)
    wait_until(lambda: not processes_in(guest, guest.dir), "its processes to end")


def test_run_detached_leaves_a_job_that_has_started(mnt, guest, work, mount):
    arguments = ("run", "--detach", guest.name, f"{until('go')}; echo over")
    assert mnt.ctl(*arguments, cwd=work).stdout == f"{mnt.path}/commands/{guest.name}\n"
    again = mnt.ctl(*arguments, check=False)
    assert again.returncode == 125 and "still running" in again.stderr
    assert (command(mnt, guest, make=False) / "cwd").read_text() == f"{guest.dir}/\n"
    mnt.kill()

    guest.write("go", "")
    assert (command(mount(), guest, make=False) / "stdout.follow").read_text() == "over\n"


def test_run_takes_variables_a_directory_and_exact_words(mnt, guest, work):
    value = 'it\'s "$HOME" \\n\r\n\té # '
    options = {"env": {**mnt.env, "HERE": value}, "text": False}
    shown = mnt.ctl("run", "-e", "HERE", "-e", f"A={value}", 'printf %s "$HERE$A"', **options)
    assert shown.stdout == value.encode() * 2

    words = ["a b", "", "$HOME", "*", "x;y\n", "'", "-n"]
    assert mnt.ctl("run", "-x", "printf", "[%s]", *words).stdout == f"[{']['.join(words)}]"
    assert mnt.ctl("run", "-x", "A=1", check=False).returncode == 127

    guest.sh("mkdir 'sub '")
    inside = f"{guest.dir}/sub "
    through_home = mnt.path / "home" / guest.name / "sub "
    for directory in ("sub ", inside, f"~/{guest.name}/sub ", work / "sub ", through_home):
        assert mnt.ctl("run", "--cwd", directory, "pwd", cwd=work).stdout == inside + "\n"


@pytest.mark.parametrize(
    "words, code, sentence",
    [
        (["run", "-e", "UNSET_HERE", "true"], 125, "UNSET_HERE is not set here"),
        (["run", "-e", "A\nB=1", "true"], 125, "-e needs KEY"),
        (["run", "--cwd", "/missing", "true"], 125, "cwd is not a directory"),
        (["run", "--detach", "pid-4194305", "true"], 125, "commands of others: choose another"),
        (["run", "-t"], 2, "usage"),
        (["run", "-ti", "true"], 2, "run has no option -i"),
        (["run", "--cwd"], 2, "--cwd needs a value"),
        (["shell", "--user=root"], 2, "shell has no option --user=VALUE"),
        (["jobs", "--all"], 2, "jobs has no option --all"),
        (["logs", "--tail", "web"], 2, "logs has no option --tail"),
        (["code", "-x"], 2, "code has no option -x"),
        (["templates", "--all"], 2, "templates has no option --all"),
        (["build", "--password=secret", "app", "."], 2, "build has no option --password=VALUE:"),
        (["logs", "unknown"], 1, 'no job "unknown"'),
        (["logs", "../files"], 1, "no slash"),
        (["signal", "code/unknown"], 1, 'no job "unknown"'),
    ],
)
def test_bad_words_get_one_sentence(mnt, words, code, sentence):
    refused = mnt.ctl(*words, check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (code, 1)
    assert sentence in refused.stderr


def test_jobs_logs_and_signal(mount, private_server):
    server = private_server()
    first = mount(server=server)
    commands = first.path / "commands"
    Job(commands, "done\x1b").start("echo out; echo err >&2; exit 3").wait()
    script = "trap 'echo bye; exit' TERM # \x1b\necho hello; while sleep 0.05; do :; done"
    Job(commands, "long").start(script).await_output(b"hello")

    mnt = mount(server=server)
    Job(mnt.path / "commands", "bad").start("true", terminal="wide").wait()
    Job(mnt.path / "code", "cell")
    assert mnt.ctl("jobs").stdout.splitlines() == [
        "NAME       STATUS   CODE  DETAIL",
        "bad        failed   125   terminal must have COLUMNS and ROWS, as in 80 24, or be empty",
        "done\\x1b   exited   3     -",
        "long       running  -     trap 'echo bye; exit' TERM # \\x1b ...",
        "code/cell  new      -     -",
    ]
    shown = mnt.ctl("logs", "done\x1b")
    assert (shown.stdout, shown.stderr) == ("out\n", "err\n")
    assert "COLUMNS" in mnt.ctl("logs", "bad").stderr
    assert mnt.ctl("logs", "long").stdout == "hello\n"

    words = [E2BCTL, "-m", mnt.path, "logs", "-f", "long"]
    with subprocess.Popen(words, env=mnt.env, stdout=subprocess.PIPE) as following:
        assert following.stdout.readline() == b"hello\n"
        assert "takes no signal" in mnt.ctl("signal", "long", "LOUDLY", check=False).stderr
        mnt.ctl("signal", "long")
        assert (following.stdout.read(), following.wait()) == (b"bye\n", 0)
    assert "not running" in mnt.ctl("signal", "bad", "-9", check=False).stderr


def test_code_prints_values_and_exceptions_and_keeps_pictures(mnt, mode, tmp_path):
    if mode.external or mode.dormice or mode.busybox:
        pytest.skip("this server has no code interpreter")
    (tmp_path / "cell.py").write_text("x = 6; print('out'); x * 7")
    assert mnt.ctl("code", "--context", "own", tmp_path / "cell.py").stdout == "out\n42\n"

    raised = mnt.ctl("code", "-c", "own", input="x / 0", check=False)
    assert raised.returncode == 1 and raised.stderr.startswith("ZeroDivisionError")
    failed = mnt.ctl("code", "--language", "cobol", input="x", check=False)
    assert failed.returncode == 125 and "cobol" in failed.stderr
    assert list((mnt.path / "code").iterdir()) == []

    data = "type('J', (), {'_repr_json_': lambda self: [1]})()"
    assert mnt.ctl("code", input=data).stderr.endswith("/1.json\n")
    assert mnt.ctl("code", input="[1]").stderr == ""

    picture = "type('P', (), {'_repr_png_': lambda self: b'PNG'})()"
    with open(mnt.ctl("code", input=picture).stderr.split()[-1], "rb") as result:
        assert result.read() == b"PNG"


def test_run_detached_writes_terminal_only_to_take_one_away(mnt, guest):
    """A mount of e2bfs 0.1.0 has no such file, and refuses to make it."""
    job = command(mnt, guest)
    for before, after in (("\n", "\n"), ("80 24\n", "")):
        job.write(terminal=before)
        mnt.ctl("run", "--detach", guest.name, "[[ ! -t 1 ]]")
        assert (job.wait(), (job / "terminal").read_text()) == (0, after)


def test_variables_of_run_detached_hold_for_one_run(mount, guest):
    def run(mnt, *options):
        done = mnt.ctl("run", *options, "--detach", guest.name, 'echo -n "${A-none} ${B-none}"')
        return mnt.ctl("logs", "-f", guest.name).stdout, done.stderr

    mnt = mount()
    assert run(mnt, "-e", "A=1\n2") == ("1\n2 none", "")
    assert run(mnt) == ("none none", "")
    assert run(mnt, "-e", "A=1") == ("1 none", "")
    output, warning = run(mount())
    assert output == "none none" and "no A" in warning
    run(mount(env={"TERM": "xterm"}), "-t")
    assert run(mount()) == ("none none", "")


def test_run_detached_keeps_an_env_that_was_written_as_a_file(mnt, guest):
    job = command(mnt, guest)
    mnt.ctl("run", "-e", "A=1", "--detach", guest.name, "true")
    job.wait()
    with open(job / "env", "a") as env:
        env.write('B="x\ny\n"')
    for _ in range(2):
        mnt.ctl("run", "--detach", guest.name, 'echo -n "${A-none} $B"')
        assert (job.wait(), job.stdout) == (0, b"none x\ny\n")


def test_a_dead_mount_gets_a_sentence(mount):
    mnt = mount()
    os.kill(mnt.pid, signal.SIGKILL)
    wait_until(lambda: mnt.ctl("status", check=False).returncode, "e2bfs to die")
    for words in (["run", "true"], ["jobs"], ["logs", "j"], ["signal", "j"], ["forward", "0:80"]):
        assert "has died: mount it again" in mnt.ctl(*words, check=False).stderr
    mnt.kill()


def test_a_signal_to_a_killed_sandbox_gets_a_sentence(hosted, guest):
    _, mnt = hosted()
    command(mnt, guest).run("true")
    order(mnt, "kill")
    refused = mnt.ctl("signal", guest.name, check=False)
    assert refused.returncode == 1 and "the sandbox is gone" in refused.stderr
