"""Every case, in the order of the report. Each module of this package has a list of its own."""

from . import large_files, output, small_files, templates

CASES = [
    *large_files.CASES,
    *small_files.CASES,
    *output.CASES,
    *templates.CASES,
]
