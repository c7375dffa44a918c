"""e2bctl's status, cancel, unmount and batch, and how it finds a mount."""

import os
import pty
import re
import subprocess

import pytest

from harness import E2BCTL, REPO, is_mounted, run, wait_until
from harness.rig import MIB, noise
from harness.terminals import Terminal


def start_slow_upload(rig):
    slow = rig(rate=300e3, writeback=False)
    slow.guest.write("big", "old")
    copy = slow.spawn("cp", slow.source(noise(20 * MIB)), slow.work / "big")
    slow.wait_for_progress("big")
    return slow, copy


def test_the_mount_is_that_of_the_working_directory(mount, guest, tmp_path):
    first, second = mount(), mount(path=tmp_path / "with a space")
    for mounted in (first, second):
        assert str(mounted.path) in run(E2BCTL, "status", cwd=mounted.at(guest)).stdout

    unsure = run(E2BCTL, "status", cwd="/", check=False)
    assert unsure.returncode == 1
    assert "-m" in unsure.stderr


@pytest.mark.parametrize(
    "arguments, code, named",
    [
        (["-m", "/", "status"], 1, "not mounted"),
        (["-m", "/no/such/place", "status"], 1, "/no/such/place"),
        (["stauts"], 2, "stauts"),
        ([], 2, "usage"),
    ],
)
def test_bad_arguments(arguments, code, named):
    done = run(E2BCTL, *arguments, check=False)
    assert (done.returncode, done.stdout) == (code, "")
    assert named in done.stderr


def test_every_field_of_the_status_is_documented(rig):
    def fields(value):
        if isinstance(value, dict):
            return set(value).union(*map(fields, value.values()))
        return set().union(*map(fields, value)) if isinstance(value, list) else set()

    slow, _ = start_slow_upload(rig)
    with pytest.raises(OSError):
        (slow.mnt.path / "state").write_text("kill\n")
    found = fields(slow.mnt.status())
    assert {"rate", "message"} <= found
    assert found <= set(re.findall(r"`(\w+)`", (REPO / "docs/status.md").read_text()))
    slow.mnt.ctl("cancel", slow.work)


def test_status_shows_a_transfer_and_watch_draws_on_a_terminal_only(rig):
    slow, _ = start_slow_upload(rig)
    plain = slow.mnt.ctl("status").stdout
    assert re.search(rf"^Upload +files{slow.guest.dir}/big ", plain, re.M)
    assert "\033" not in plain

    ours, theirs = pty.openpty()
    command = [E2BCTL, "-m", slow.mnt.path, "status", "--watch"]
    with subprocess.Popen(command, stdout=theirs, env={**slow.mnt.env, "TERM": "xterm"}) as watch:
        screen = b""
        while screen.count(b"\033[J") < 2:
            screen += os.read(ours, 4096)
        watch.terminate()
    os.close(ours)
    os.close(theirs)
    assert b"Upload" in screen
    slow.mnt.ctl("cancel", slow.work)


@pytest.mark.parametrize("form", ["local", "relative", "home", "shown", "sandbox"])
def test_cancel_takes_a_path_in_any_form(rig, form):
    slow, copy = start_slow_upload(rig)
    path = {
        "local": slow.work / "big",
        "relative": "./big",
        "home": slow.mnt.path / "home" / slow.guest.name,
        "shown": slow.transfer("big")["path"],
        "sandbox": slow.guest.path("big"),
    }[form]
    assert "other" in slow.mnt.ctl("cancel", slow.work / "other", check=False).stderr
    slow.mnt.ctl("cancel", path, cwd=slow.work if form == "relative" else "/")
    assert "canceled" in slow.complaint(copy)
    assert slow.guest.read("big") == b"old"


def test_unmount_refuses_a_mount_in_use_and_then_waits_for_the_end(mnt, work):
    with (work / "f").open("w"):
        busy = mnt.ctl("unmount", check=False)
    assert busy.returncode == 1 and "--force" in busy.stderr
    assert is_mounted(mnt.path)

    mnt.ctl("unmount")
    assert not is_mounted(mnt.path)
    assert mnt.process.poll() == 0


def test_unmount_clears_up_after_a_crash(mnt):
    mnt.process.kill()
    mnt.process.wait()
    assert "e2bctl unmount" in mnt.ctl("status", check=False).stderr
    mnt.ctl("unmount")
    assert not is_mounted(mnt.path)
    mnt.unmount(expect=(-9,))


def test_force_ends_a_copy_on_a_silent_link_and_keeps_the_old_content(rig):
    slow, copy = start_slow_upload(rig)
    slow.wire.set(silent=True)
    slow.mnt.ctl("unmount", "--force", check=False)
    assert not is_mounted(slow.mnt.path)
    assert slow.complaint(copy)
    slow.mnt.unmount(expect=(0, -9))
    assert slow.guest.read("big") == b"old"


def test_batch_gives_the_status_of_its_command(mnt):
    assert mnt.ctl("batch", "sh", "-c", "kill -TERM $$", check=False).returncode == 143
    missing = mnt.ctl("batch", "no-such-program", check=False)
    assert missing.returncode == 127 and "no-such-program" in missing.stderr


def test_a_batch_that_is_told_to_stop_still_delivers(mnt, work, guest, tmp_path):
    script = 'echo kept >"$0/f"; touch "$1/written"; exec sleep 60'
    command = [E2BCTL, "-m", mnt.path, "batch", "sh", "-c", script, work, tmp_path]
    with subprocess.Popen(command, env=mnt.env) as batch:
        wait_until((tmp_path / "written").exists, "the write")
        batch.terminate()
    assert batch.returncode == 143
    assert guest.read("f") == b"kept\n"


def small_files(directory, count):
    directory.mkdir()
    for number in range(count):
        (directory / str(number)).write_text(f"{number}\n")
    return directory


@pytest.mark.parametrize("form", ["absolute", "relative", "through a link", "after ="])
def test_batch_finds_its_mount_from_its_arguments(mount, guest, tmp_path, form):
    """Only a process of the batch is given the true target."""
    guest.sh("ln -s /etc link")
    mount()
    wanted = mount(path=tmp_path / "with a space")
    (tmp_path / "shortcut").symlink_to(wanted.at(guest))
    word = {
        "absolute": wanted.at(guest) / "link",
        "relative": os.path.relpath(wanted.at(guest) / "link", tmp_path),
        "through a link": "shortcut/link",
        "after =": f"--from={wanted.at(guest)}/link",
    }[form]
    command = [E2BCTL, "batch", "--raw-links", "sh", "-c", 'readlink "${0#--from=}"']
    assert run(*command, word, cwd=tmp_path).stdout == "/etc\n"
    assert "-m" in run(*command, "nowhere", cwd=tmp_path, check=False).stderr


def test_batch_delivers_to_every_mount_that_it_names(mount, guest, tmp_path):
    first, second = mount(), mount(path=tmp_path / "second")
    run(E2BCTL, "batch", "tee", first.at(guest) / "a", second.at(guest) / "b", input="x", cwd="/")
    assert guest.read("a") == guest.read("b") == b"x"


def test_batch_shows_progress_below_its_command_and_on_a_terminal_only(rig, tmp_path):
    slow = rig(rtt=0.4, writeback=False)
    script = 'echo before; cp -r "$0" "$1"; echo after'
    words = ["batch", "sh", "-c", script, small_files(tmp_path / "tree", 50), slow.work]
    terminal = Terminal([E2BCTL, *words], env={**slow.mnt.env, "TERM": "xterm"})
    try:
        assert terminal.finish() == 0
    finally:
        terminal.close()
    assert re.search(rb"\[[=> ]+\] \d+ files sent, \d+ changes waiting", terminal.shown)
    assert terminal.shown.rindex(b"\033[r") > terminal.shown.rindex(b"\033[1;23r")
    assert re.sub(rb"\0337.*?\0338|\033[DM]", b"", terminal.shown) == b"before\r\nafter\r\n"
    assert len(slow.guest.listdir("tree")) == 50
    assert slow.mnt.ctl(*words).stderr == ""


def test_status_hints_at_batch_after_many_lone_files(mount, guest, tmp_path):
    mnt = mount(writeback=False)
    tree = small_files(tmp_path / "tree", 250)
    mnt.ctl("batch", "cp", "-r", tree, mnt.at(guest) / "quickly")
    assert "batch" not in mnt.ctl("status").stdout.partition("Traffic")[2]
    run("cp", "-r", tree, mnt.at(guest) / "slowly")
    assert '"e2bctl batch"' in mnt.ctl("status").stdout and mnt.status()["wants_batch"]
