"""commands/NAME/terminal, and e2bctl shell and run -t on a real pseudo-terminal."""

import errno
import os
import random
import re
import shutil
import signal
import string
import time
from contextlib import ExitStack, closing

import pytest
from harness import E2BCTL, require, wait_until
from harness.account import order, state
from harness.jobs import KILL_GUEST, command, numbers, processes_in
from harness.tampering import Tamperer
from harness.terminals import Terminal

PROMPT = "ready> "
SET_PROMPT = "unset HISTFILE; PS1='ready''> '\r"


@pytest.fixture
def sit(mount):
    """sit(mnt, *arguments) runs e2bctl on a terminal."""
    with ExitStack() as cleanup:

        def start(mnt, *arguments, **options):
            env = {**mnt.env, "TERM": "xterm"}
            terminal = Terminal([E2BCTL, "-m", mnt.path, *arguments], env=env, **options)
            return cleanup.enter_context(closing(terminal))

        yield start


@pytest.fixture
def shell(sit):
    """shell(mnt, guest, *arguments) gives a new shell in the guest's directory, at its prompt."""

    def start(mnt, guest, *arguments, **options):
        terminal = sit(mnt, "shell", *arguments, cwd=mnt.at(guest), **options)
        terminal.expect("$ ")
        terminal.type(SET_PROMPT, then=PROMPT)
        return terminal

    return start


def need(guest, program):
    require(guest.run(f"type {program}", check=False).returncode == 0, f"no {program} there")


def test_a_terminal_through_the_files_alone(mnt, guest, mount):
    job = command(mnt, guest)
    script = """[[ -t 0 && -t 1 && -t 2 ]] && : </dev/tty; stty size >&2
        while read -r line; do echo "got $line $(stty size) $TERM"; done; exit 4"""
    job.start(script, terminal="\ufeff100 30\r\n", stdin="early\n")
    job.await_output(b"got early 30 100 xterm-256color\r\n")
    job.write(terminal="90 20\n", stdin="late\n")
    job.await_output(b"got late 20 90")
    with pytest.raises(OSError) as refusal:
        job.write(terminal="wide\n")
    assert refusal.value.errno == errno.EINVAL

    elsewhere = command(mount(), guest, make=False)
    assert (elsewhere / "terminal").read_text() == "90 20\n"
    elsewhere.write(terminal="70 10", stdin="other\n\4")
    assert (job.wait(), job.stderr) == (4, b"")
    assert b"30 100\r\n" in job.stdout and job.stdout.endswith(b"other 10 70 xterm-256color\r\n")

    for size in ("80", "0 24", "80 24 1", "80 70000", "-80 24"):
        assert "COLUMNS and ROWS" in job.failure("true", terminal=size)
    assert job.run("[[ ! -t 1 ]] && echo plain", terminal="") == b"plain\n"


@pytest.mark.also_busybox
@pytest.mark.also_dormice
def test_a_shell_is_a_login_shell_here_and_leaves_nothing(mnt, guest, shell):
    terminal = shell(mnt, guest, "-e", "A=é 日本", size=(101, 33))
    terminal.type("shopt -q login_shell && echo $PWD $TERM $(stty size) ${#A}\r")
    terminal.expect(f"{guest.dir} xterm 33 101 4\r\n")
    terminal.expect(PROMPT)
    terminal.type("printf %s 日本é\x7f >typed\r", then=PROMPT)
    assert guest.read("typed") == "日本".encode()

    terminal.resize(120, 40)
    terminal.type("until [[ $(stty size) = 4* ]]; do sleep 0.02; done; stty size\r", then="40 120")
    terminal.type("exit 9\r")
    assert terminal.finish() == 9
    assert not list((mnt.path / "commands").glob(f"e2bctl-{terminal.process.pid}-*"))


def test_vim_edits_and_saves(mnt, guest, work, sit):
    need(guest, "vim.basic")
    guest.write("note", "second\n")
    terminal = sit(mnt, "run", "-tx", "vim.basic", "-u", "NONE", "-i", "NONE", "note", cwd=work)
    terminal.expect("second")
    terminal.type("Ofirst é\x1b:wq\r")
    assert terminal.finish() == 0
    assert (work / "note").read_text() == "first é\nsecond\n"


def test_python_answers_and_getpass_does_not_echo(mnt, guest, sit):
    need(guest, "python3")
    terminal = sit(mnt, "run", "-t", "HOME=/nowhere python3")
    terminal.expect(">>> ")
    terminal.type("6 * 7\r", then="42\r\n>>> ")
    terminal.type("import getpass; getpass.getpass('word' + ':')[::-1]\r", then="word:")
    terminal.type("s3cr3t\r", then="'t3rc3s'\r\n>>> ")
    terminal.type("\4")
    assert terminal.finish() == 0 and b"s3cr3t" not in terminal.shown


def test_ctrl_c_and_ctrl_z_reach_the_foreground_job(mnt, guest, shell):
    terminal = shell(mnt, guest)
    terminal.type("sh -c 'echo $((6 * 7)); exec cat'\r", then="42")
    terminal.type("\x1a", then="Stopped")
    terminal.expect(PROMPT)
    terminal.type("fg\r", then="exec cat'\r\n")
    terminal.type("again\r", then="again\r\nagain\r\n")
    terminal.type("\3", then=PROMPT)
    terminal.type("exit\r")
    assert terminal.finish() == 130


@pytest.mark.parametrize("trouble", ["cuts", "kills"])
def test_typed_characters_arrive_once_and_in_order(request, link, mount, sit, trouble):
    if trouble == "kills":
        guest = request.getfixturevalue("private_server")().guest()
    else:
        guest = request.getfixturevalue("guest")
    wire = link(guest.server, rtt=0.04)
    mnt = mount(server=guest.server, url=wire.url)
    script = "stty raw -echo; echo go; dd bs=1 count=1000 2>/dev/null | tee typed"
    terminal = sit(mnt, "run", "-t", script, cwd=mnt.at(guest))
    terminal.expect("go\n")

    typed = "".join(random.Random(5).choices(string.ascii_letters, k=1000))
    wire.set(cut_every=1 if trouble == "cuts" else 0)
    for count, key in enumerate(typed):
        terminal.type(key)
        time.sleep(0.004)
        if trouble == "kills" and count % 150 == 0:
            guest.sh(KILL_GUEST)
    assert terminal.finish() == 0
    assert terminal.shown.partition(b"go\n")[2] == guest.read("typed") == typed.encode()
    assert trouble == "kills" or wire.counters().cuts > 3


ECHO_THEN_SIZE = "stty raw -echo; echo go; dd bs=1 count=12 2>/dev/null; stty size"


def without_notices(terminal):
    return re.sub(rb"\r\ne2bctl: .*\n", b"", terminal.shown)


@pytest.mark.parametrize("resizes", [False, True], ids=["keys", "resize"])
def test_a_pause_is_explained_and_loses_no_key(hosted, private_server, sit, resizes):
    box, mnt = hosted(server=private_server(), exclusive=True)
    terminal = sit(mnt, "run", "-t", ECHO_THEN_SIZE)
    terminal.expect("go\n")
    terminal.type("before", then="before")
    order(mnt, "pause")
    if resizes:
        terminal.resize(90, 30)
        terminal.expect("the sandbox is paused")
    terminal.type("during", then=None if resizes else "the sandbox is paused")
    order(mnt, "resume")
    assert terminal.finish() == 0 and terminal.shown.count(b"e2bctl: ") == 1
    assert without_notices(terminal) == b"go\nbeforeduring" + (b"24 80\n", b"30 90\n")[resizes]


def test_an_outage_is_explained_and_loses_no_key(link, mount, guest, sit):
    wire = link()
    mnt = mount("outage=1", url=wire.url)
    terminal = sit(mnt, "run", "-t", ECHO_THEN_SIZE)
    terminal.expect("go\n")
    wire.down()
    terminal.type("before")
    wait_until(lambda: mnt.status()["link"]["state"] == "down", "the outage")
    terminal.type("during", then="the link is down")
    wire.heal()
    assert terminal.finish() == 0
    assert without_notices(terminal) == b"go\nbeforeduring24 80\n"


def test_a_key_wakes_the_sandbox(hosted, private_server, sit):
    box, mnt = hosted("wake", "cache_timeout=0", server=private_server(), exclusive=True)
    terminal = sit(mnt, "run", "-t", ECHO_THEN_SIZE)
    terminal.expect("go\n")
    terminal.type("before", then="before")
    time.sleep(4.5)  # A call just before a pause counts as cut by it.
    box.pause()
    wait_until(lambda: state(mnt) == "paused", "e2bfs to notice")
    terminal.type("during")
    assert (terminal.finish(), box.resumes) == (0, 1)
    assert terminal.shown == b"go\nbeforeduring24 80\n"


def test_a_long_paste_waits_for_a_slow_reader(mnt, guest, work, sit):
    text = numbers(1, 100000)
    script = f"stty raw -echo; echo go; sleep 0.5; head -c {len(text)} >pasted"
    terminal = sit(mnt, "run", "-t", script, cwd=work)
    terminal.expect("go\n")
    terminal.type(text.decode())
    assert terminal.finish() == 0 and guest.read("pasted") == text


def test_a_named_shell_is_left_and_joined_from_another_mount(mount, guest, shell, sit):
    first = mount()
    terminal = shell(first, guest, guest.name)
    terminal.type("A=kept; printf 'shown \\e[6n\\e[c\\e]11;?\\a\\e[1mbefore\\n'\r", then=PROMPT)
    terminal.type("~~ 2>&1 | tail -1\r", then="Is a directory")
    terminal.type("~.")
    assert terminal.finish() == 0 and f"e2bctl shell {guest.name}".encode() in terminal.shown
    first.unmount()

    second = mount()
    assert re.search(rf"^{guest.name} +running +- +\(a shell\)$", second.ctl("jobs").stdout, re.M)
    terminal = sit(second, "shell", guest.name, size=(66, 11))
    terminal.expect("shown \x1b[1mbefore")
    terminal.type("echo $A $(stty size)\r", then="kept 11 66")
    terminal.type("exit 5\r")
    assert terminal.finish() == 5

    terminal = shell(second, guest, guest.name)
    terminal.type("echo ${A-new}er\r", then="newer")
    terminal.type("exit\r")
    assert terminal.finish() == 0


def test_a_shell_that_another_mount_has_started_anew_is_joined(link, mount, guest, sit):
    first = mount("cache_timeout=0", url=link(rtt=0.04).url)
    command(first, guest).run("true")
    there = command(mount(), guest, make=False)
    there.start("echo anew; read; exit 5", terminal="80 24").await_output(b"anew")
    terminal = sit(first, "shell", guest.name)
    terminal.expect("anew")
    terminal.type("\r")
    assert terminal.finish() == 5


@pytest.mark.parametrize(
    "how", ["escape", pytest.param(signal.SIGTERM, marks=pytest.mark.spare_machine)]
)
def test_leaving_a_shell_without_a_name_ends_it(mnt, guest, shell, how):
    terminal = shell(mnt, guest)
    terminal.type("sh -c 'echo $((6 * 7)); exec sleep 300'\r", then="42")
    if how == "escape":
        terminal.type("~.")
    else:
        terminal.process.send_signal(how)
    assert terminal.finish() == 128 + (signal.SIGHUP if how == "escape" else how)
    wait_until(lambda: not processes_in(guest, guest.dir), "its processes to end")


def test_the_escape_works_while_the_link_is_dead(link, mount, guest, shell, sit):
    wire = link()
    mnt = mount(url=wire.url)
    terminal = shell(mnt, guest)
    wire.set(silent=True)
    terminal.resize(90, 30)
    terminal.type("touch typed\r~.")
    assert terminal.finish() == 129 and b"joins it again" in terminal.shown
    wire.heal()
    wire.cut()


def test_the_terminal_is_restored_when_the_mount_dies(mount, guest, shell):
    mnt = mount()
    terminal = shell(mnt, guest, guest.name)
    assert not terminal.is_restored
    mnt.kill()
    assert terminal.finish() == 125 and b"may go on in the sandbox" in terminal.shown
    command(mount(), guest, make=False).write(signal="KILL")


def test_keys_reach_no_disk(mnt, guest):
    job, secret = command(mnt, guest), f"s3cr3t-{guest.name}"
    with open(job / "stdin", "wb", buffering=0) as keys:
        job.start("stty -echo; echo go; read -r word; echo ${#word}; read", terminal="80 24")
        job.await_output(b"go")
        keys.write(secret.encode() + b"\n")
        job.await_output(b"%d" % len(secret))
        assert guest.sh(f"grep -rls -D skip {secret} /var/tmp/e2bfs-* || true") == ""
        keys.write(b"\n")
    assert job.wait() == 0


def test_keys_take_no_route_that_envd_logs(server, mount, guest, sit):
    with Tamperer(server) as proxy:
        mnt = mount(url=proxy.url)
        terminal = sit(mnt, "run", "-t", ECHO_THEN_SIZE)
        terminal.expect("go\n")
        proxy.seen.clear()
        terminal.type("s3cr3ts3cr3t", then="24 80")
        assert {path.partition("?")[0] for path in proxy.seen} == {"/files"}
        assert "s3cr3t" not in str(proxy.seen) and terminal.finish() == 0
        mnt.unmount()


def test_a_terminal_cannot_fill_the_disk(mount, small_disk):
    server = small_disk(48 << 20)
    guest = server.guest()
    job = command(mount("log_cache=1M", server=server), guest)
    job.start("stty raw; head -c 80M /dev/zero | tr '\\0' x; echo end", terminal="80 24")
    assert job.wait() == 0, job.error

    mnt = mount(server=server)
    with open(command(mnt, guest, make=False) / "stdout", "rb", buffering=0) as log:
        assert os.pread(log.fileno(), 10, (80 << 20) - 1) == b"xend\n"
        with pytest.raises(OSError) as refusal:
            log.read(10)
        assert refusal.value.errno == errno.ENODATA
    shown = mnt.ctl("logs", guest.name, check=False)
    assert shown.stdout.lstrip("x") == "end\n" and len(shown.stdout) >= 15 << 20
    assert shown.returncode == 1 and "no longer kept" in shown.stderr
    shutil.rmtree(job.path)


FLOOD = "stty raw; head -c 48M /dev/zero; touch flooded"


def test_run_fails_if_it_has_skipped_output(mount, guest, tmp_path):
    mnt = mount("log_cache=1M")
    script = """"$1" run -t "$2" | { until [[ -e $3 ]]; do sleep 0.05; done; cat >/dev/null; }
        exit ${PIPESTATUS[0]}"""
    words = ["bash", "-c", script, "-", E2BCTL, FLOOD, tmp_path / "read"]
    with closing(Terminal(words, env=mnt.env, cwd=mnt.at(guest))) as terminal:
        wait_until(lambda: guest.exists("flooded"), "the output", 40)
        (tmp_path / "read").touch()
        assert terminal.finish() == 125 and b"exited with 0, but some" in terminal.shown


def test_joining_needs_no_early_history(mount, guest, sit):
    job = command(mount("log_cache=1M"), guest)
    job.start(f"{FLOOD}; stty sane; echo; echo ready; read", terminal="80 24")
    wait_until(lambda: guest.exists("flooded"), "the output", 40)
    terminal = sit(mount(), "shell", guest.name)
    terminal.expect("ready")
    terminal.type("\r")
    assert terminal.finish() == 0 and b"e2bctl:" not in terminal.shown


def test_a_profile_may_replace_an_interactive_shell(mount, private_server, sit):
    server = private_server()
    server.guest().write("../.bash_profile", "PS1='other> ' exec sh\n")
    terminal = sit(mount(server=server), "shell")
    terminal.expect("other> ")
    terminal.type("exit 3\r")
    assert terminal.finish() == 3


def test_what_cannot_have_a_terminal_gets_a_sentence(mnt, guest, sit):
    for words in (["shell"], ["run", "-t", "true"]):
        refused = mnt.ctl(*words, input="", check=False)
        assert refused.returncode == 125 and "is not a terminal" in refused.stderr

    job = command(mnt, guest).start("echo kept; sleep 300").await_output(b"kept")
    terminal = sit(mnt, "shell", guest.name)
    assert terminal.finish() == 125 and b"no terminal" in terminal.shown
    job.write(signal="KILL")
    job.wait()
    terminal = sit(mnt, "shell", guest.name)
    assert terminal.finish() == 125 and b"another name" in terminal.shown
    assert job.stdout == b"kept\n"


def test_a_detached_command_with_a_terminal_can_be_joined(mnt, guest, sit):
    mnt.ctl("run", "-t", "--detach", guest.name, "read -rp 'code? ' code; exit $code")
    terminal = sit(mnt, "shell", guest.name)
    terminal.expect("code? ")
    terminal.type("6\r")
    assert terminal.finish() == 6
