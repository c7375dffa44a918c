"""Every case, in the order of the report. Each module of this package has a list of its own."""

from . import commands, events, large_files, output, ports, small_files, start, templates, terminals

CASES = [
    *start.CASES,
    *large_files.CASES,
    *small_files.CASES,
    *events.CASES,
    *terminals.CASES,
    *ports.CASES,
    *output.CASES,
    *commands.CASES,
    *templates.CASES,
]
