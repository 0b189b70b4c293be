"""What the benchmarks share."""

import time


def best_of(work, seconds=4.0, most=20):
    """The least wall time of up to `most` calls, made for about so many seconds, and what the last one returned."""
    times = []
    while len(times) < most and (len(times) < 2 and sum(times) < 20 or sum(times) < seconds):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
