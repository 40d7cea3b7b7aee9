"""Timing and table printing for the benchmarks."""

import statistics
import time


def medians(functions, seconds=0.5, wait=lambda: None, summary=statistics.median):
    """Call the functions in turn, at least 9 times each, and return each one's median, or other summary, in seconds."""
    times = [[] for _ in functions]
    for function in [*functions, *functions]:
        function()
    deadline = time.perf_counter() + seconds
    while len(times[0]) < 9 or time.perf_counter() < deadline:
        for function, record in zip(functions, times, strict=True):
            wait()
            start = time.perf_counter()
            function()
            wait()
            record.append(time.perf_counter() - start)
    return [summary(record) for record in times]


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))
