"""Short commands, alone and among the reads and writes of an agent at work."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from ..case import Case
from ..links import FAR
from ..mounts import E2bfs
from ..system import expect, run
from ..targets import Faster, Within
from ..trial import Trial

TIMED_RUNS = 15
AT_ONCE = 8
MODULES = 10

# What to do, its argument, the text to write, and what it must give.
Step = tuple[str, str, str, str]


def run_true(trial: Trial) -> None:
    mount = E2bfs(trial)
    trial.measure_each(mount.pid, lambda _: run(*mount.e2bctl, "run", "true"), TIMED_RUNS)


def finish_commands(trial: Trial) -> None:
    directory = E2bfs(trial).path / "commands"
    jobs = [directory / f"{Path(trial.directory).name}-{n}" for n in range(trial.amount)]
    pool = trial.cleanup.enter_context(ThreadPoolExecutor(AT_ONCE))
    made: list[Path] = []
    trial.cleanup.callback(lambda: list(pool.map(Path.rmdir, made)))

    def finish(job: Path) -> None:
        job.mkdir()
        made.append(job)
        (job / "cmd").write_text("true")
        expect((job / "wait").read_text(), "0\n", "exit code")

    list(pool.map(finish, jobs))


def agent_steps(count: int) -> list[Step]:
    """Rounds of an edit, a command that depends on it, a read of its report, and a listing."""
    random, names = Random(0), {"report"}
    steps: list[Step] = []
    while len(steps) < count:
        name = f"module{random.randrange(MODULES)}.py"
        lines = random.randrange(20, 200)
        text = "".join(f"value_{n} = {random.random()}\n" for n in range(lines))
        names.add(name)
        steps += [
            ("write", name, text, ""),
            ("run", f"tail -n 15 {name} >report; wc -l <{name}", "", f"{lines}\n"),
            ("read", "report", "", "".join(text.splitlines(keepends=True)[-15:])),
            ("list", ".", "", " ".join(sorted(names))),
        ]
    return steps[:count]


def agent_loop(trial: Trial) -> None:
    mount, steps = E2bfs(trial), agent_steps(trial.amount)

    def perform(action: str, argument: str, text: str) -> str:
        if action == "run":
            return run(*mount.e2bctl, "run", f"cd {trial.directory}; {argument}")
        if action == "read":
            return (mount.work / argument).read_text()
        if action == "list":
            return " ".join(sorted(os.listdir(mount.work / argument)))
        (mount.work / argument).write_text(text)
        return ""

    perform("run", "true", "")
    with trial.measure(mount.pid):
        results = [perform(*step[:3]) for step in steps]
    expect(results, [step[3] for step in steps], "results")


def sdk_agent_loop(trial: Trial) -> None:
    steps, plan = agent_steps(trial.amount), trial.scratch / "steps.json"
    plan.write_text(json.dumps(steps))
    results = trial.measure_sdk("agent.mjs", plan, trial.directory)
    expect(results, [step[3] for step in steps], "results")


CASES = [
    Case(
        "agent",
        "an agent's writes, commands, reads and listings",
        200,
        "steps",
        {FAR: {"e2bfs": agent_loop, "sdk": sdk_agent_loop}},
        [Faster(1, ("sdk",), link=FAR)],
    ),
    Case(
        "run",
        "`e2bctl run true`",
        1,
        "times",
        {FAR: {"e2bfs": run_true}},
        [Within(0.07, link=FAR)],
    ),
    Case(
        "run-after-many",
        "the same, beside others that have finished",
        5000,
        "commands",
        {FAR: {"e2bfs": run_true}},
        [Within(0.07, link=FAR)],
        prepare=finish_commands,
    ),
]
