"""Real programs that work on the same data from both sides of the link."""

from contextlib import ExitStack

import pytest

from harness import require_program
from harness.sides import background, python, shell

pytestmark = [pytest.mark.also_writeback, pytest.mark.timeout(300)]

GIT = """
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
# Losing a race is fine, as on one disk. Each commit that is acknowledged is printed, with its ID.
commit() {
    echo "$1" >"$1"
    for attempt in {1..200}; do
        if complaint=$(git add "$1" 2>&1 && record "$1" 2>&1); then
            echo "$1=$(grep -oE '[0-9a-f]{40}' <<<"$complaint")"
            return
        fi
        sleep 0.02
    done
    echo "$complaint"
    exit 1
}
"""
# "git commit" reads the index before it locks it. So on one disk too, it can drop a file that
# somebody adds meanwhile, or take their message from COMMIT_EDITMSG. Its plumbing does neither.
COMMIT = """record() { git -c core.abbrev=40 commit --allow-empty -m "$1"; }"""
PLUMBING = """
record() {
    local old tree new
    old=$(git rev-parse HEAD) && tree=$(git write-tree) &&
        new=$(git commit-tree -p "$old" -m "$1" "$tree") &&
        git update-ref HEAD "$new" "$old" && echo "$new"
}
"""
USER_COMMITS = "for ((n = 1; n <= turns; n++)); do commit user-$n; done"
# The agent's turn falls somewhere within each of the user's.
AGENT_COMMITS = """
RANDOM=1
for ((n = 1; n <= turns; n++)); do
    until [[ -e user-$n ]]; do stopping && exit; sleep 0.01; done
    sleep 0.$((RANDOM % 2))$((RANDOM % 10))
    commit agent-$n
done
"""


def commit_from_both_sides(r, record, turns):
    require_program("git")
    git = f"{GIT}{record}\nturns={turns}\n"
    r.guest.sh(f"""{GIT}{COMMIT}
        git init -q --template= .
        git config user.name test; git config user.email test@example.com; git config gc.auto 0
        commit first
    """)
    with background(r.guest, git + AGENT_COMMITS) as agent:
        ours = shell(r.work, git + USER_COMMITS).stdout.decode()
        r.mnt.settle()
        acknowledged = dict(line.split("=") for line in (ours + agent.wait()).split())
    assert len(set(acknowledged.values())) == 2 * turns
    assert set(acknowledged.values()) - set(r.guest.sh("git rev-list HEAD").split()) == set()
    assert r.guest.sh("git fsck --strict --no-dangling 2>&1") == ""
    return ["first", *acknowledged]


def test_both_sides_commit_to_one_branch(rig):
    commit_from_both_sides(rig(rtt=0.002), COMMIT, 50)


def test_both_sides_add_to_one_index(rig):
    r = rig(rtt=0.002)
    acknowledged = commit_from_both_sides(r, PLUMBING, 15)
    assert r.guest.sh("git status --porcelain") == ""
    assert sorted(r.guest.sh("git ls-tree --name-only HEAD").split()) == sorted(acknowledged)


# Adds COUNT rows, or else goes on until it is stopped. Each row holds the count before it.
INSERT = """
import itertools, os, sqlite3, sys, time
journal, who, count = sys.argv[1:]
database = sqlite3.connect("db", timeout=100, isolation_level=None)
database.execute(f"pragma journal_mode={journal}")
for n in range(int(count)) or itertools.count():
    if os.path.exists(os.environ.get("STOP", "")):
        break
    database.execute("begin immediate")
    database.execute(f"insert into rows select '{who}{n}', count(*), randomblob(900) from rows")
    database.execute("commit")
    print(f"{who}{n}")
    # SQLite polls for its locks, so the far side starves unless some pauses are long.
    time.sleep(0.02 * 2 ** (n % 5))
"""


@pytest.mark.parametrize("journal", ["delete", "truncate"])
def test_both_sides_write_to_one_sqlite_database(rig, journal):
    require_program("sqlite3")
    r = rig(rtt=0.002)
    r.guest.sh("sqlite3 db 'create table rows (name primary key, before, padding)'")
    with background(r.guest, python(INSERT, journal, "agent", 0)) as agent:
        agent.wait_for("agent0")
        ours = shell(r.work, python(INSERT, journal, "user", 25)).stdout.decode()
        committed = ours.split() + agent.stop().split()
    r.mnt.settle()
    assert r.guest.sh("sqlite3 db 'pragma integrity_check'") == "ok\n"
    assert sorted(r.guest.sh("sqlite3 db 'select name from rows'").split()) == sorted(committed)
    counts = r.guest.sh("sqlite3 db 'select before from rows order by 1'").split()
    assert counts == [str(n) for n in range(len(committed))]


def test_a_write_ahead_log_can_be_shared_within_a_mount(work, guest, settle):
    require_program("sqlite3")
    guest.sh("sqlite3 db 'pragma journal_mode=wal; create table rows (name, before, padding)'")
    with background(work, python(INSERT, "wal", "first", 0)) as first:
        first.wait_for("first0")
        second = shell(work, python(INSERT, "wal", "second", 10)).stdout.decode()
        committed = second.split() + first.stop().split()
    settle()
    assert guest.sh("sqlite3 db 'pragma integrity_check'") == "ok\n"
    assert sorted(guest.sh("sqlite3 db 'select name from rows'").split()) == sorted(committed)


RAISES = 15
RAISE_UNDER_LOCKF = """
import fcntl, time
with open("counter", "r+") as file:
    fcntl.lockf(file, fcntl.LOCK_EX)
    count = int(file.read())
    time.sleep(0.02)
    file.seek(0)
    file.write(f"{count + 1}\\n")
"""
RAISE = "count=$(<counter); sleep 0.02; echo $((count + 1))"
RAISE_ONCE = {
    "flock": f"{{ flock 9; {RAISE} >counter; }} 9>>guard",
    "lockf": python(RAISE_UNDER_LOCKF),
    "lock file": f"""
        until dd if=/dev/null of=counter.lock conv=excl 2>/dev/null; do
            stopping && exit 1
            sleep 0.02
        done
        {RAISE} >counter.lock
        mv counter.lock counter
    """,
}


@pytest.mark.parametrize("lock", RAISE_ONCE)
def test_a_locked_counter_is_exact_with_connections_being_cut(rig, guest, settle, lock):
    guest.sh("echo 0 >counter; touch guard")
    rigs = [rig(), rig()]
    for r, period in zip(rigs, (0.4, 0.7)):
        r.wire.set(cut_every=period)
    script = f"for n in {{1..{RAISES}}}; do {RAISE_ONCE[lock]}\n sleep 0.03; done"
    with ExitStack() as stack:
        sides = [*(r.work for r in rigs), guest]
        for raiser in [stack.enter_context(background(side, script)) for side in sides]:
            raiser.wait(timeout=90)
    settle()
    assert guest.read("counter") == b"%d\n" % (3 * RAISES)
    assert sum(r.wire.counters().cuts for r in rigs) > 0
