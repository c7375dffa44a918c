"""To the sandbox, a file that is saved through the mount is still the same file."""

import os
import subprocess

import pytest

from harness import require_program, wait_until
from harness.sides import background, inotifywait, shell
from harness.trees import MIB, random_bytes

pytestmark = pytest.mark.also_writeback

SAVES = {
    "shell": "echo {text} >a.js",
    "cp": "echo {text} >{scratch}; cp {scratch} a.js",
    "after reading": "cat a.js; echo {text} >a.js",
    "with fsync": "echo {text} | dd of=a.js conv=fsync",
}


@pytest.mark.also_dormice
@pytest.mark.parametrize("save", SAVES)
def test_a_watcher_of_the_file_in_the_sandbox_hears_every_save(work, guest, tmp_path, save):
    require_program("inotifywait")
    guest.write("a.js", "first\n")
    with inotifywait(guest, "-e", "modify", "a.js") as heard:
        for text in ("a longer one", "short", "again"):
            count = len(heard())
            shell(work, SAVES[save].format(text=text, scratch=tmp_path / "new"))
            wait_until(lambda: len(heard()) > count, f"the save of {text!r}", timeout=5)
            wait_until(lambda: guest.read("a.js") == f"{text}\n".encode(), "the content")


def test_a_reader_in_the_sandbox_never_sees_part_of_a_save(work, guest, settle):
    versions = [b"a" * 300_000, b"b" * 200_000]
    guest.write("f", versions[0])
    with background(guest, "until stopping; do cksum <f; done") as reader:
        reader.wait_for("\n")
        for number in range(1, 21):
            (work / "f").write_bytes(versions[number % 2])
            settle()
        seen = set(reader.stop().splitlines())
    assert len(seen) <= 2 and {line.split()[1] for line in seen} <= {"300000", "200000"}


@pytest.mark.parametrize("size", [10, 12 * MIB], ids=["small", "large"])
@pytest.mark.parametrize("held", [False, True], ids=["alone", "open in the sandbox"])
def test_a_save_keeps_attributes_and_acls(work, guest, settle, held, size):
    require_program("setfattr")
    require_program("setfacl")
    guest.sh("echo old >f; setfattr -n user.tag -v kept f; setfacl -m u:user:r,g:user:rw f")
    describe = "getfattr -d f; getfacl f"
    before = guest.sh(describe)
    with background(guest, "exec <f; " * held + "echo ready; until_stopped") as agent:
        agent.wait_for("ready")
        (work / "f").write_bytes(random_bytes(size))
        settle()
    assert guest.stat("f", "%s") == str(size)
    assert guest.sh(describe) == before


def test_a_copy_into_a_new_file_spares_what_the_sandbox_has_written(work, guest, settle):
    guest.write("source", "ours")
    with open(work / "source", "rb") as source, open(work / "new", "wb") as new:
        os.close(os.dup(new.fileno()))
        settle()
        guest.sh("printf theirs >>new")
        wait_until(lambda: os.fstat(new.fileno()).st_size == 6, "the sandbox's bytes to show")
        assert os.copy_file_range(source.fileno(), new.fileno(), 4, 0, 6) == 4
    settle()
    assert guest.read("new") == b"theirsours"


@pytest.mark.parametrize("empty", [": >f", "cp /dev/null f", "sh -c 'true >f'", "sleep 0 >f"])
def test_a_file_is_empty_when_the_command_that_emptied_it_ends(rig, empty):
    r = rig(rtt=0.2, writeback=False)
    r.guest.write("f", "old")
    shell(r.work, empty)
    assert r.guest.read("f") == b""


def test_a_file_keeps_its_content_while_a_child_has_yet_to_write(work, guest):
    guest.write("f", "old")
    with open(work / "f", "w") as file:
        child = subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=file)
    with child:
        assert guest.read("f") == b"old"
        child.communicate(b"new")
    wait_until(lambda: guest.read("f") == b"new", "the new content")
