"""e2bctl templates, against the control plane's double."""

import json

import pytest

from harness import E2BCTL, run
from harness.web import Reply


@pytest.fixture
def templates(builder, environment):
    env = {**environment, **builder.env}
    return lambda *words, **options: run(E2BCTL, "templates", *words, env=env, **options)


def test_the_list_is_a_table(templates, builder):
    builder.add_template("app", templateID="one")
    builder.add_template("odd", templateID="two", names=["a\x1b[2J"], public=True, cpuCount=None)
    builder.add_template("new", templateID="three", names=[], buildStatus="building")
    assert templates().stdout.splitlines() == [
        "NAME      ID     STATUS    CPUS  MEMORY  DISK   ACCESS  UPDATED",
        "team/app  one    ready     2     512M    1024M  team    2026-01-01",
        r"a\x1b[2J  two    ready     -     512M    1024M  public  2026-01-01",
        "-         three  building  2     512M    1024M  team    2026-01-01",
    ]


def test_json_has_every_page(templates, builder):
    assert json.loads(templates("--json").stdout) == []
    wanted = [builder.add_template(f"app-{n}") for n in range(250)]
    assert json.loads(templates("--json").stdout) == wanted


def test_an_older_server_is_listed_too(templates, builder):
    builder.cloud.inject("GET", "/v2/templates", Reply(404))
    builder.cloud.route("GET", "/templates", lambda request: Reply(200, [{"aliases": ["old"]}]))
    assert templates().stdout.splitlines()[1].split()[0] == "old"


def test_each_name_is_deleted_or_its_failure_is_named(templates, builder):
    ids = {name: builder.add_template(name)["templateID"] for name in ("a", "b", "c", "busy", "d")}
    builder.in_use = {"busy"}
    templates("delete", "a", "team/b", ids["c"])

    done = templates("delete", "busy", "gone", "../sandboxes/x", "", "d", check=False)
    busy, gone, *bad = done.stderr.splitlines()
    assert done.returncode == 1 and list(builder.templates) == ["busy"]
    assert "'busy'" in busy and "running sandboxes" in busy and "not found" in gone
    assert len(bad) == 2 and all("not NAME, NAME:TAG or an ID" in line for line in bad)


def test_deleting_a_tag_keeps_the_template(templates, builder):
    builder.add_template("app")
    builder.tags = {("app", "v1.0"), ("app", "v2")}
    templates("delete", "app:v1.0")
    assert templates("delete", "app:", "app:default", check=False).returncode == 1
    assert list(builder.templates) == ["app"] and builder.tags == {("app", "v2")}


@pytest.mark.parametrize("words", [["delete"], ["remove", "app"], ["--json", "delete", "app"]])
def test_a_bad_command_line_sends_nothing(templates, builder, words):
    assert templates(*words, check=False).returncode == 2 and not builder.cloud.requests
