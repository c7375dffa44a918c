"""Fixtures for e2bctl build."""

import pytest

from harness import E2BCTL, run
from harness.image import Image


@pytest.fixture
def context(tmp_path):
    directory = tmp_path / "context"
    directory.mkdir()
    (directory / "Dockerfile").write_text("FROM debian:12\nCOPY . /app\n")
    return directory


@pytest.fixture
def build(builder, context, environment):
    def run_build(*arguments, builder=builder, variables={}, **options):
        env = {**environment, **builder.env, **variables}
        return run(E2BCTL, "build", *arguments, "app", context, env=env, **options)

    return run_build


@pytest.fixture
def make_image(build, builder, context, tmp_path_factory):
    """Builds a Dockerfile, and gives the Image, with what was printed as its `log`."""

    def make(dockerfile, *arguments, base_env=None, **options):
        (context / "Dockerfile").write_text(dockerfile)
        log = build(*arguments, **options).stdout
        image = Image(builder, tmp_path_factory.mktemp("image"), base_env)
        image.log = log
        return image

    return make
