"""The man pages and the completions know all that --help does."""

import re

import pytest

from harness import E2BCTL, E2BFS, REPO, SANDBOX, run

COMPLETE = """
source "$1"
COMP_LINE=$2 COMP_POINT=${#2}
read -ra COMP_WORDS <<<"$2_"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
word=${COMP_WORDS[-1]%_}
"_${COMP_WORDS[0]}" "${COMP_WORDS[0]}" "$word" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


def words_in_help(program):
    """Long flags, and the first words of indented lines: sources, options and commands."""
    usage = run(program, "--help").stdout
    return set(re.findall(r"--[a-z-]+", usage) + re.findall(r"^  ([a-z_]+)\b", usage, re.M))


@pytest.mark.parametrize("program", [E2BFS, E2BCTL, SANDBOX], ids=lambda path: path.name)
def test_the_man_page_is_complete(program):
    page = (REPO / f"docs/man/{program.name}.1.scd").read_text()
    words = words_in_help(program)
    assert len(words) > 5
    assert [word for word in words if not re.search(rf"(\*|## ){word}\b", page)] == []


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("program", [E2BFS, E2BCTL], ids=lambda path: path.name)
def test_the_completion_is_complete(program, shell):
    script = (REPO / f"tools/completion/{program.name}.{shell}").read_text()
    assert [word for word in words_in_help(program) - {"http"} if word not in script] == []


@pytest.mark.parametrize(
    "line, offered",
    [
        ("e2bfs -f lo", ["local"]),
        ("e2bfs local:d", ["dir"]),
        ("e2bfs -o ro,wr", ["ro,writeback"]),
        ("e2bfs -o memory=1G,keepalive=n", ["never"]),
        ("e2bfs -o ro a", ["account"]),
        ("e2bctl -m status c", ["cancel", "code"]),
        ("e2bctl unmount --", ["--force"]),
        ("e2bctl templates ", ["delete"]),
        ("e2bctl run --e", ["--env", "--exact"]),
        ("e2bctl signal web K", ["KILL"]),
    ],
)
def test_bash_completes(line, offered, tmp_path):
    (tmp_path / "dir").mkdir()
    script = REPO / f"tools/completion/{line.split()[0]}.bash"
    assert run("bash", "-c", COMPLETE, "bash", script, line, cwd=tmp_path).stdout.split() == offered
