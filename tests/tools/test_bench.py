"""The benchmark: its arithmetic on made-up measurements, and that e2bfs gets through its cases."""

import json
import os
import sys
from xml.etree import ElementTree

import pytest
from harness import BUILD, REPO, mounts, run


def bench(*arguments, env=os.environ, **options):
    env = {**env, "PYTHONPATH": str(REPO / "tools"), "E2BFS_BUILD": str(BUILD)}
    return run(sys.executable, "-B", "-m", "bench", *arguments, env=env, **options)


def results(path, case, who, *times, amount=1000, **more):
    common = {"machine": "a test", "server": "a server", "case": case, "link": "far", "who": who}
    common |= {"full_amount": 1000, "amount": amount, "cpu": 0, "rss": 100 << 20, "error": None}
    measurements = [{**common, **more, "seconds": seconds} for seconds in times]
    path.write_text(json.dumps({"version": 1, "measurements": measurements}))
    return path


def test_files_are_merged_scaled_and_judged(tmp_path):
    report = bench(
        "--load",
        results(tmp_path / "1", "tar", "e2bfs", 0.1, 0.9),
        results(tmp_path / "2", "tar", "e2bfs", 0.2),
        results(tmp_path / "3", "tar", "sshfs", 0.5, amount=100),
        results(tmp_path / "4", "tar", "rclone", 1.5, amount=100, fixed_seconds=1),
        *("--chart", tmp_path / "chart.svg"),
    ).stdout
    assert r"| 200 ms (100 ms to 900 ms) | | 5 s \* † | 6 s \* † |" in " ".join(report.split())
    assert "better of sshfs and rclone | 25.00× | **no** |" in report
    assert "under 96 MiB | 100.0 MiB, in tar | **no** |" in report
    assert {"200 ms", "5 s *"} < set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_a_peer_that_failed_is_not_beaten(tmp_path):
    report = bench(
        "--load",
        results(tmp_path / "1", "git-status", "e2bfs", 0.1),
        results(tmp_path / "2", "git-status", "sshfs", 100, error="wrong names"),
    ).stdout
    assert "the speed of sshfs | not measured |" in report


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["jump"], "no case is named jump"),
        (["--who", "nfs"], "no contestant is named nfs"),
        (["--repeat", "0"], "--repeat"),
        (["--load", __file__], "cannot be read as results"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    done = bench(*arguments, check=False)
    assert done.returncode != 0 and cause in done.stderr


def test_e2bfs_gets_through_small_cases(environment, tmp_path):
    mounts.require_fuse()
    cases = ["write", "read", "rsync", "tar"]
    options = ["--scale", "0.005", "--repeat", "1", "--link", "far", "--who", "e2bfs*"]
    saved = tmp_path / "results.json"
    bench(*cases, *options, "--directory", tmp_path, "--save", saved, env=environment)
    measurements = json.loads(saved.read_text())["measurements"]
    assert {m["case"] for m in measurements} == set(cases)
    assert all(m["seconds"] >= 0.04 and m["rss"] > 0 for m in measurements)


def test_a_run_that_outlasts_the_limit_fails_and_the_next_case_runs(environment, tmp_path):
    mounts.require_fuse()
    options = ["--limit", "1", "--who", "e2bfs", "--directory", tmp_path]
    done = bench("idle", "event-stat", *options, env=environment, check=False)
    assert done.returncode == 1 and done.stderr.count("failed: 'took over 1 s'") == 2
