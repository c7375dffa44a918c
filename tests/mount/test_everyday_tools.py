"""Real programs, doing on the mount what they do on a disk."""

import os

import pytest

from harness import require_program, sh, wait_until
from harness.trees import MIB, describe, make_tree, random_bytes

pytestmark = [pytest.mark.also_writeback, pytest.mark.also_busybox]

REDIRECTIONS = """
echo one >truncated; echo two >truncated
echo one >appended; echo two >>appended
{ echo a; /bin/echo b; (echo c); } >grouped
{ echo out; echo err >&2; } &>both; { echo more >&2; } 2>>both
echo 0123456789 >patched; printf XY 1<>patched
exec 3>held; echo first >&3; cat held >seen-meanwhile; echo second >&3; exec 3>&-
exec 4>>shared 5>>shared; echo 4 >&4; echo 5 >&5; echo 4 >&4; exec 4>&- 5>&-
echo full >emptied; : >emptied; >created
(set -C; echo first >exclusive; ! echo second >exclusive) 2>/dev/null
cat <<<here >here; sort -r <grouped >sorted; sort -o grouped -r grouped
seq 3 | tee teed >piped; seq 2 | tee -a teed >/dev/null
for n in 1 2 3; do echo $n; done >looped
"""

SQL = """
CREATE TABLE t(n INTEGER PRIMARY KEY, filler);
WITH RECURSIVE s(n) AS (VALUES(1) UNION ALL SELECT n + 1 FROM s WHERE n < 500)
    INSERT INTO t SELECT n, randomblob(300) FROM s;
BEGIN; DELETE FROM t; ROLLBACK;
DELETE FROM t WHERE n > 100;
VACUUM;
"""


@pytest.fixture
def tree(tmp_path):
    return make_tree(tmp_path / "tree")


@pytest.fixture
def git_environment(environment):
    require_program("git")
    sh("git config --global user.name Test; git config --global user.email test@example.com",
       env=environment)
    return environment


def rsync(*arguments):
    """Returns the list of what rsync changed."""
    return sh('"$@"', require_program("rsync"), "--itemize-changes", *arguments)


@pytest.mark.also_dormice
def test_cp_in_and_out_then_rm(mount, work, guest, settle, tree, tmp_path):
    sh('cp -a "$1" "$2"', tree, work)
    settle()
    assert describe(guest, "tree") == describe(tree)
    sh('cp -a "$1" "$2"', mount().at(guest) / "tree", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(tree)
    sh("rm -rf tree", cwd=work)
    settle()
    assert guest.listdir() == []


def test_mv_in_and_out(work, guest, settle, tree):
    expected = describe(tree)
    sh('mv "$1" "$2"', tree, work)
    settle()
    assert describe(guest, "tree") == expected and not tree.exists()
    sh('mv "$1" "$2"', work / "tree", tree)
    settle()
    assert describe(tree) == expected and guest.listdir() == []


def test_tar_finds_no_difference_from_what_it_extracted(mount, work, guest, settle, tree, tmp_path):
    os.link(tree / "README", tree / "src/hard")
    archive = tmp_path / "tree.tar"
    sh('tar -cf "$1" tree; tar -xf "$1" -C "$2"; tar -df "$1" -C "$2"', archive, work, cwd=tmp_path)
    settle()
    assert describe(guest, "tree") == describe(tree)
    sh('tar -df "$1"', archive, cwd=mount().at(guest))


@pytest.mark.parametrize(
    "flag", ["--archive", "--delete", "--inplace", "--append-verify", "--partial", "--sparse"]
)
def test_rsync_updates_a_tree_and_then_has_nothing_to_do(mount, guest, tree, flag):
    (tree / "holes").write_bytes(b"start" + bytes(MIB) + b"middle" + bytes(MIB))
    first = mount()
    rsync("-a", flag, f"{tree}/", first.at(guest))

    for name in ("README", "src/deep/er/blob"):
        with open(tree / name, "ab") as f:
            f.write(random_bytes(5000))
    if flag == "--delete":
        sh("rm -r private nothing", cwd=tree)
    sh("find . -type d -exec touch -d @1500000000 {} +", cwd=tree)
    assert rsync("-a", flag, f"{tree}/", first.at(guest)) != ""
    first.settle()
    assert describe(guest) == describe(tree)

    assert rsync("-a", flag, f"{tree}/", first.at(guest)) == ""
    first.unmount()
    assert rsync("-a", flag, f"{tree}/", mount().at(guest)) == ""


@pytest.mark.also_dormice
def test_shell_redirections(work, guest, settle, tmp_path):
    for directory in (tmp_path, work):
        sh(REDIRECTIONS, cwd=directory)
    expected = describe(tmp_path, times=False)
    assert describe(work, times=False) == expected
    settle()
    wait_until(lambda: guest.stat("emptied", "%s") == "0" and guest.exists("created"), "the closes")
    assert describe(guest, times=False) == expected


def test_sed_in_place(work, guest, settle):
    guest.sh("echo colour >f; chmod 750 f")
    sh("sed -i s/ou/o/ f; sed -i.bak s/c/C/ f", cwd=work)
    settle()
    assert guest.sh("cat f f.bak; stat -c %a f; ls -A").split() == "Color color 750 f f.bak".split()


@pytest.mark.parametrize("backupcopy", ["auto", "yes"])
def test_vim_saves_twice_without_a_warning(work, guest, settle, backupcopy):
    guest.sh("echo one >f; chmod 640 f")
    settings = f"set backupskip= backupcopy={backupcopy} directory=. updatecount=1"
    edits = ["-c", "s/one/two/ | w", "-c", "s/two/three/ | wq"]
    vim = [require_program("vim"), "-Nes", "-u", "NONE", "-i", "NONE", "--cmd", settings]
    sh('"$@"', *vim, *edits, "f", cwd=work)
    settle()
    assert (guest.read("f"), guest.stat("f", "%a")) == (b"three\n", "640")
    wait_until(lambda: guest.listdir() == ["f"], "the swap file to go")


def test_git(mount, guest, tree, git_environment):
    sh("git init -q; git add .; git commit -qm first", cwd=tree, env=git_environment)
    first = mount()
    script = """
        git clone -q --template= "file://$1" clone; cd clone
        echo more >>README; git mv nothing something; git commit -qam second
        git gc -q; git fsck --strict; git status --porcelain; git log --format=%s
    """
    assert sh(script, tree, cwd=first.at(guest), env=git_environment) == "second\nfirst\n"
    first.unmount()
    afresh = mount().at(guest) / "clone"
    assert sh("git fsck --strict; git status --porcelain", cwd=afresh, env=git_environment) == ""


def test_git_status_after_a_remount_downloads_no_tracked_file(mount, guest, git_environment):
    # They are old, so that git does not distrust their times, and too large to go unnoticed.
    guest.sh("for n in 1 2 3; do head -c 1000000 /dev/zero >$n; done; touch -d @1500000000 1 2 3")
    first = mount()
    sh("git init -q --template=; git add .; git commit -qm first; git status",
       cwd=first.at(guest), env=git_environment)
    first.unmount()

    second = mount()
    assert sh("git status --porcelain", cwd=second.at(guest), env=git_environment) == ""
    assert second.counter("bytes_downloaded") < 1000000


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite(work, guest, settle, tmp_path, journal):
    sqlite = require_program("sqlite3")
    script = f"PRAGMA journal_mode = {journal}; {SQL}"
    assert sh('"$@"', sqlite, "-bail", work / "db", script) == f"{journal}\n"
    settle()
    (tmp_path / "db").write_bytes(guest.read("db"))
    for place in (work, tmp_path):
        query = "PRAGMA integrity_check; SELECT count(*) FROM t"
        assert sh('"$@"', sqlite, place / "db", query) == "ok\n100\n"


def test_make_rebuilds_just_what_changed(work, guest):
    require_program("make")
    guest.write("Makefile", "CC = gcc\nanswer: main.o value.o\n\t$(CC) -o $@ $^\n")
    guest.write("main.c", "int value(void); int main(void) { return value(); }\n")
    guest.write("value.c", "int value(void) { return 41; }\n")
    guest.sh("touch -d @1500000000 *")
    assert sh("make -s -j2; make -q; ./answer || echo $?", cwd=work) == "41\n"

    rebuilt = sh("sed -i s/41/42/ value.c; make; ./answer || echo $?", cwd=work)
    assert "value.c" in rebuilt and "main.c" not in rebuilt and rebuilt.endswith("42\n")


@pytest.mark.parametrize(
    "engine, pattern", [("psync", "write"), ("psync", "randrw"), ("mmap", "randwrite")]
)
def test_fio_verifies_what_it_wrote(work, guest, settle, tmp_path, engine, pattern):
    job = [require_program("fio"), "--name=job", "--size=512k", "--bs=32k", "--verify=crc32c"]
    job += [f"--ioengine={engine}", f"--rw={pattern}", "--randseed=1", "--eta=never"]
    sh('"$@"', *job, f"--directory={work}", cwd=tmp_path)
    settle()
    assert guest.read("job.0.0") == (work / "job.0.0").read_bytes()
