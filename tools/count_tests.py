"""Prints how many tests of a JUnit report passed, failed and were skipped, for tools/check."""

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    marks = {child.tag for child in case}
    if marks & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in marks else "passed"


if __name__ == "__main__":
    counts = Counter(map(outcome, ElementTree.parse(sys.argv[1]).iter("testcase")))
    print(counts["passed"], counts["failed"], counts["skipped"])
