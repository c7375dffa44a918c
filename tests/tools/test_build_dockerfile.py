"""A Dockerfile's variables, stages and users come to what Docker makes of them."""

import os
import random
import shlex

import pytest


def test_values_see_earlier_ones_but_not_their_own_lines(make_image):
    image = make_image(r"""FROM debian:12
        ENV TOOLS=/opt/tools A=old
        ARG SUB=bin DIR=$TOOLS/$SUB
        ENV PATH=$DIR:$PATH A=new B=$A
        ENV PATH=/first:${PATH} GLUED="$HOME"x
        ENV PORT=${PORT:-80} LIBS=/lib${LIBS:+:$LIBS}
        ENV URL=host:$PORT LIBS=/more${LIBS:+:$LIBS}
        RUN case $PATH in /first:/opt/tools/bin:*) ;; *) exit 1;; esac
    """)
    assert image.env.pop("PATH").startswith("/first:/opt/tools/bin:/usr/sbin:")
    assert image.env == {
        "TOOLS": "/opt/tools", "SUB": "bin", "DIR": "/opt/tools/bin", "A": "new", "B": "old",
        "GLUED": "/rootx", "PORT": "80", "URL": "host:80", "LIBS": "/more:/lib",
    }


def test_literal_dollars_stay(make_image):
    image = make_image(r"""FROM debian:12
        ENV PRICE='$5 each' HINT=\$HOME PS1="\u \$ " BEFORE=\$$HOME
        ENV AGAIN=$PRICE$HINT
    """)
    assert image.env == {
        "PRICE": "$5 each", "HINT": "$HOME", "PS1": r"\u $ ", "BEFORE": "$/root",
        "AGAIN": "$5 each$HOME",
    }


def test_any_text_reaches_a_variable_as_it_is(make_image):
    chance = random.Random(0)
    pieces = [*"$$$$\\\\\"'`{}()[]!#*@-? \na0é", "$(id)", "${HOME}", "$((1))", "$[1]"]
    values = {f"V{n}": "".join(chance.choices(pieces, k=chance.randint(1, 6))) for n in range(300)}
    flags = [f"--build-arg={name}={value}" for name, value in values.items()]
    copies = " ".join(f"{name}=${name}" for name in values)
    assert make_image(f"FROM a\nARG {' '.join(values)}\nENV {copies}", *flags).env == values


def test_the_scope_of_arguments(make_image, builder):
    dockerfile = """
        ARG RELEASE=12 FLAVOUR OUTER=outer
        ARG IMAGE=debian:$RELEASE${FLAVOUR:+-$FLAVOUR}
        FROM --platform=$TARGETPLATFORM $IMAGE
        ARG RELEASE TARGETARCH BUILDPLATFORM UNSET OF_IMAGE FROM_SHELL=no
        ENV SEEN=${OUTER:-hidden}-${UNSET-unset} KEPT=env
        ARG KEPT=arg
        RUN echo $KEPT >/kept
    """
    image = make_image(dockerfile, base_env={"OF_IMAGE": "image"})
    assert builder.builds[-1].started["fromImage"] == "debian:12"
    assert image.env == {
        "RELEASE": "12", "TARGETARCH": "amd64", "BUILDPLATFORM": "linux/amd64", "FROM_SHELL": "no",
        "OF_IMAGE": "image", "SEEN": "hidden-unset", "KEPT": "env",
    }
    assert (image.root / "kept").read_text() == "arg\n"
    assert "Dockerfile:6: OUTER is not set in this stage" in image.log

    given = ("RELEASE=13", "FLAVOUR=slim", "UNSET=", "FROM_SHELL", "MISSPELT=hush-hush")
    image = make_image(
        dockerfile, *(f"--build-arg={word}" for word in given), variables={"FROM_SHELL": "yes"}
    )
    assert builder.builds[-1].started["fromImage"] == "debian:13-slim"
    assert image.env.items() >= {"RELEASE": "13", "SEEN": "hidden-", "FROM_SHELL": "yes"}.items()
    assert "MISSPELT is not used" in image.log and "hush" not in image.log


def test_variables_in_paths_and_users(make_image, context):
    (context / "note.txt").write_text("hi")
    image = make_image(r"""FROM debian:12
        ARG NAME=note WHO=app
        ENV APP=${APP:-/srv/app} LIB=$OF_IMAGE/lib
        WORKDIR $APP
        WORKDIR ${SUB:-sub}
        COPY --chown=$WHO $NAME.txt $APP/${NAME}2.txt
        COPY note.txt $OF_IMAGE/
        COPY note.txt '$APP `id`"'
        COPY <<EOF $APP/doc
$NAME
EOF
        USER $WHO
        COPY note.txt .
    """, base_env={"OF_IMAGE": "/srv/image"})
    assert (image.workdir, image.user) == ("/srv/app/sub", "app")
    assert image.files("/srv") == {
        "app/note2.txt": "hi", "image/note.txt": "hi", 'app/sub/$APP `id`"': "hi",
        "app/doc": "note\n", "app/sub/note.txt": "hi",
    }
    assert image.owners == ["app", "root", "root", "root"]


@pytest.mark.parametrize(
    "user, ids",
    [
        ("app:app", "70:71"),
        ("0:0", "0:0"),
        ("70", "70:71"),
        ("1000", "1000:0"),
        ("1000:1001", "1000:1001"),
        ("app:staff", "70:50"),
        ("${IMAGE_UID}", "70:71"),
    ],
)
def test_users_get_the_ids_that_docker_gives(make_image, user, ids):
    dockerfile = f"FROM a\nUSER {user}\nUSER root\nUSER {user}\n"
    assert make_image(dockerfile, base_env={"IMAGE_UID": "70"}).ids() == ids


@pytest.mark.parametrize("user, members", [("70", "app,as-70"), ("70:50", "app")])
def test_a_user_keeps_its_other_groups_unless_one_is_named(make_image, user, members):
    image = make_image(f"FROM a\nUSER {user}\n")
    assert image.bash("getent group web") == f"web:x:33:{members}\n"


STAGES = """
    ARG BASE=runtime
    FROM debian:12 AS Runtime
    ARG LEVEL=1
    WORKDIR /work
    RUN echo $LEVEL >one
    CMD ["serve"]
    FROM golang AS tools
    COPY --from=elsewhere /missing /
    FROM $BASE AS debug
    RUN echo $LEVEL >two
    ENTRYPOINT ["gdb"]
"""


def test_stages_that_extend_one_another_are_joined(make_image, builder, build):
    image = make_image(STAGES)
    assert image.files("/work") == {"one": "1\n", "two": "1\n"}
    assert "Dockerfile:8: this stage is not built" in image.log
    assert make_image(STAGES, "--target=runtime").files("/work") == {"one": "1\n"}

    started = [(made.started["fromImage"], made.started["startCmd"]) for made in builder.builds]
    assert started == [("debian:12", "gdb"), ("debian:12", "serve")]
    refusal = build("--target=tools", check=False).stderr
    assert "Dockerfile:9: E2B has no COPY --from" in refusal and "FROM IMAGE" in refusal
    assert "the target none is no stage" in build("--target=none", check=False).stderr


def test_commands_run_in_the_chosen_shell(make_image, builder):
    image = make_image("""FROM a
        SHELL ["/usr/bin/env", "WHERE=inside", "bash", "-o", "pipefail", "-c"]
        RUN --mount=type=cache,target=/c false | true || echo "it's $WHERE" >/out
        CMD serve $PORT
    """)
    assert (image.root / "out").read_text() == "it's inside\n"
    assert builder.builds[0].started["startCmd"].endswith("pipefail -c 'serve $PORT'")
    assert "note: Dockerfile:3: E2B has no cache mounts" in image.log


def test_echo_expands_escapes_as_in_dockers_shell(make_image, builder):
    in_sh = [r"echo 'a\nb' >/out", r'true &&echo -n x "\tb"']
    in_bash = [r'echo -e "a\nb"', r"echo $'a\nb'", r"echo a && printf 'b\n'", r"echo a; : 'b\n'"]
    lines = [f"RUN {command}" for command in in_sh + in_bash]
    image = make_image("\n".join(["FROM a", *lines, 'SHELL ["bash", "-c"]', r"RUN echo 'c\n'"]))

    steps = builder.builds[0].started["steps"]
    sent = [step["args"][0] for step in steps if step["type"] == "RUN"]
    assert [shlex.split(command) for command in sent[:2]] == [["/bin/sh", "-c", c] for c in in_sh]
    assert sent[2:] == [*in_bash, r"echo 'c\n'"]
    assert "note: Dockerfile:2: as in Docker, this runs in /bin/sh" in image.log


@pytest.mark.parametrize("rest, started", [("", None), ('CMD ["serve"]', "serve")])
def test_an_empty_entrypoint_is_none(make_image, builder, rest, started):
    make_image(f'FROM a\nENTRYPOINT [""]\n{rest}')
    assert builder.builds[0].started.get("startCmd") == started


@pytest.mark.parametrize(
    "last, flags, name",
    [("AS Prod", [], "prod"), ("", [], "default"), ("AS prod", ["--target=base"], "base")],
)
def test_the_target_stage_has_its_name(make_image, last, flags, name):
    image = make_image(f"FROM a AS base\nARG TARGETSTAGE\nFROM base {last}\n", *flags)
    assert image.env == {"TARGETSTAGE": name}


def test_a_build_argument_overrides_the_target_stage(make_image, builder):
    image = make_image("FROM a:$TARGETSTAGE AS prod\n", "--build-arg=TARGETSTAGE=mine")
    assert builder.builds[0].started["fromImage"] == "a:mine" and "warning" not in image.log


@pytest.mark.parametrize(
    "run, written, in_sh",
    [
        ("echo key='a\\nb' >/out", "key=a\nb\n", True),
        ("<<E\n# It's a script.\ntrue\necho 'a\\nb' >/out\nE", "a\nb\n", True),
        ("<<E\necho\nprintf 'a\\n' >/out\nE", "a\n", False),
        ("<<E\n#!/bin/bash\necho 'a\\nb' >/out\nE", "a\\nb\n", False),
        ("cat <<E >/out\necho 'a\\nb'\nE", "echo 'a\\nb'\n", False),
    ],
)
def test_echo_is_found_only_where_dockers_shell_runs_it(make_image, run, written, in_sh):
    image = make_image(f"FROM a\nRUN {run}\n")
    assert ("this runs in /bin/sh" in image.log) == in_sh
    if not in_sh or os.path.realpath("/bin/sh").endswith("dash"):
        assert (image.root / "out").read_text() == written
