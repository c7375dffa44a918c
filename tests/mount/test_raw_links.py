"""e2bctl batch --raw-links gives one command the true targets of links."""

import os

import pytest

from harness import E2BCTL, require_program
from harness.sides import conversing

TARGETS = {"absolute": "/etc/passwd", "winding": "sub/../plain", "plain": "sub"}


@pytest.fixture(autouse=True)
def links_in_the_sandbox(guest):
    guest.sh("mkdir sub" + "".join(f"; ln -s {to} {name}" for name, to in TARGETS.items()))


def test_cp_copies_links_out_as_they_are(mnt, work, tmp_path):
    assert os.readlink(work / "absolute") == str(mnt.at("/etc/passwd"))
    mnt.ctl("batch", "--raw-links", "cp", "-a", work, tmp_path / "copy")
    assert {name: os.readlink(tmp_path / "copy" / name) for name in TARGETS} == TARGETS


def test_git_commits_no_local_path(mnt, work, guest):
    require_program("git")
    git = "git -c user.name=test -c user.email=test@example.com"
    guest.sh(f"echo old >f; git init -q .; git add .; {git} commit -qm first; echo newer >f")
    mnt.ctl("batch", "--raw-links", *git.split(), "commit", "-qam", "second", cwd=work)
    assert guest.sh("git show --format= --name-only; git status --porcelain") == "f\n"


def test_everyone_else_keeps_the_rewritten_targets(mnt, work):
    rewritten = str(mnt.at("/etc/passwd"))
    script = "readlink absolute; read -r; readlink absolute"
    command = [E2BCTL, "batch", "--raw-links", "bash", "-c", script]
    with conversing(*command, cwd=work, env=mnt.env, text=True) as batch:
        assert batch.stdout.readline() == "/etc/passwd\n"
        assert os.readlink(work / "absolute") == rewritten
        assert mnt.ctl("batch", "readlink", work / "absolute").stdout == f"{rewritten}\n"
        assert batch.communicate("\n")[0] == "/etc/passwd\n"
    assert os.readlink(work / "absolute") == rewritten


def test_a_link_to_a_local_program_works_for_that_command(mnt, work, tmp_path):
    """This is how `python -m venv` runs a Python that the sandbox does not have."""
    program = tmp_path / "only-here"
    program.write_text("#!/bin/sh\necho ran\n")
    program.chmod(0o755)
    script = f"ln -s {program} python && ./python"
    assert mnt.ctl("batch", "--raw-links", "sh", "-c", script, cwd=work).stdout == "ran\n"
    assert not (work / "python").exists()


def test_status_says_when_links_were_rewritten_and_what_to_do(mnt, work):
    os.readlink(work / "plain")
    assert "--raw-links" not in mnt.ctl("status").stdout
    os.readlink(work / "absolute")
    assert "--raw-links" in mnt.ctl("status").stdout
