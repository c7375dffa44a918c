"""e2bctl build and E2B's SDK must ask for the same steps and hashes, or they share no cache.

That holds wherever the SDK's request builds what Docker would, and for wildcards that only it has.

E2BFS_TEST_ROUNDS=3000 tries more of the random contexts.
"""

import json
import os
import random
from pathlib import Path

import pytest

from harness import E2BCTL, REPO, run
from harness.support import require_sdk

FILES = """
.env.local .env.production .git/HEAD .git/objects/ab/cd README.md docs/api/index.md docs/draft.md
node_modules/left-pad/index.js package-lock.json package.json packages/api/index.js
packages/api/node_modules/x/index.js packages/api/package.json packages/web/(shop)/page.js
packages/web/debug.log packages/web/dist/app.js packages/web/package.json requirements-dev.txt
requirements.txt src/__pycache__/app.cpython-312.pyc src/app.py src/données/é.txt yarn.lock
""".split() + ["docs/read me.md"]

IGNORE = """# Dependencies
**/node_modules
/.git/
**/*.py[cod]
**/__pycache__/
**.log
  .env*
! .env.local
packages/*/dist/**
docs
!docs/read me.md
!docs/**/index.md
"""

SEGMENTS = """
* * * ** ** *.js *.md *.* ? [a-p]* [^d]* .* .git api docs node_modules packages package*.json src
web dist index.js donn?es *e* @(api|web|src) !(*.js*) +([a-p]) [!d]*
""".split()


def make_context(root, dockerfile, ignore):
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    (root / "Dockerfile").write_text(dockerfile)
    (root / ".dockerignore").write_text(ignore)
    return root


@pytest.fixture
def compare(builder, environment):
    """Checks each context, and returns how many of them could be built."""
    node = require_sdk()

    def ours(context):
        done = run(E2BCTL, "build", "app", context, env={**environment, **builder.env}, check=False)
        assert done.returncode in (0, 1), done.stderr
        return None if done.returncode else builder.builds[-1].started

    def check(contexts):
        script = Path(__file__).with_name("sdk_templates.mjs")
        output = run(node, script, input="\n".join(map(str, contexts)), env=environment).stdout
        theirs = [json.loads(line) for line in output.splitlines()]
        for context, wanted in zip(contexts, theirs, strict=True):
            assert ours(context) == wanted, context
        return sum(map(bool, theirs))

    return check


def test_realistic_dockerfiles(compare, tmp_path):
    contexts = []
    for dockerfile in sorted((REPO / "tests/data/dockerfiles").iterdir()):
        contexts.append(make_context(tmp_path / dockerfile.name, dockerfile.read_text(), IGNORE))
        (contexts[-1] / "current").symlink_to("packages/api")
    assert compare(contexts) == len(contexts)


def test_random_sources_and_ignore_rules(compare, tmp_path):
    def pattern(chance, most):
        return "/".join(chance.choices(SEGMENTS, k=chance.randint(1, most)))

    contexts = []
    for seed in range(int(os.environ.get("E2BFS_TEST_ROUNDS", 25))):
        chance = random.Random(seed)
        rules = [chance.choice(["", "", "!"]) + pattern(chance, 3) for _ in range(6)]
        contexts.append(make_context(tmp_path / f"{seed}a", "FROM a\nCOPY . /", "\n".join(rules)))

        # The SDK finds nothing in an ignored directory, even what a rule brings back.
        plain = "\n".join(rule for rule in rules[:3] if not rule.startswith("!"))
        dockerfile = f"FROM a\nCOPY {{{pattern(chance, 2)},none}} /\n"
        contexts.append(make_context(tmp_path / f"{seed}b", dockerfile, plain))
    assert compare(contexts) > len(contexts) * 0.6
