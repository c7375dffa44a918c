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


def results(path, who, *times, amount=1000, error=None):
    common = {"machine": "a test", "server": "a server", "case": "find", "link": "far", "who": who}
    common |= {"full_amount": 1000, "amount": amount, "cpu": 0, "rss": 100 << 20, "error": error}
    measurements = [{**common, "seconds": seconds} for seconds in times]
    path.write_text(json.dumps({"version": 1, "measurements": measurements}))
    return path


def test_files_are_merged_scaled_and_judged(tmp_path):
    report = bench(
        "--load",
        results(tmp_path / "1", "e2bfs", 0.1, 0.9),
        results(tmp_path / "2", "e2bfs", 0.2),
        results(tmp_path / "3", "sshfs", 0.5, amount=100),
        results(tmp_path / "4", "rclone", 0.01, error="wrong names"),
        *("--chart", tmp_path / "chart.svg"),
    ).stdout
    assert "| far | e2bfs | 200 ms | 100 ms to 900 ms (3) | 1.00 | 100 MiB |" in report
    assert "| far | sshfs | 5 s | one run | 25.00 | 100 MiB | 0 ms | 100 files |" in report
    assert "better of sshfs and rclone | 25.00× | yes |" in report
    assert "under 96 MiB | 100 MiB | **no** |" in report
    assert {"200 ms", "5 s *", "failed"} < set(
        ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    )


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
