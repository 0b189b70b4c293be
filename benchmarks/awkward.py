"""Scores draws of the generator in tests/awkward: python benchmarks/awkward.py FIRST COUNT [FAMILY...]

Each draw runs in a process of its own, with a limit on its processor time. The exit status is 1 if a target is missed.
"""

import importlib
import multiprocessing
import os
import resource
import signal
import sys
from collections import Counter, defaultdict
from pathlib import Path

from threadpoolctl import threadpool_limits

LIMIT = 30  # seconds of processor time
COVERED, ANSWERED = 0.99, 0.90
VERDICTS = ("covered", "uncovered", "wrong", "refused", "crashed", "hung")
_LOADED_ONCE = ("theory.rate", "learning.samples", "spectra.geometries", "spectra.given")


def _work(awkward, seed, pipe):
    resource.setrlimit(resource.RLIMIT_CPU, (LIMIT, LIMIT))
    draw = awkward.draw(seed)
    pipe.send(str(draw))
    pipe.send(tuple(draw.score()))


def run(awkward, seed):
    """The problem, the verdict, the worst ratio of true to reported error, what was off, and the processor time."""
    context, before = multiprocessing.get_context("fork"), sum(os.times()[2:4])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(awkward, seed, sender))
    process.start()
    sender.close()
    problem, outcome = "", None
    try:
        problem = receiver.recv()
        outcome = receiver.recv()
    except EOFError:
        pass
    process.join()
    seconds = sum(os.times()[2:4]) - before
    stopped = "hung" if process.exitcode in (-signal.SIGKILL, -signal.SIGXCPU) else "crashed"
    return problem, *(outcome or (stopped, 0.0, f"exit status {process.exitcode}")), seconds


def print_totals(totals):
    print(f"\n{'family':26}" + "".join(f"{name:>10}" for name in (*VERDICTS, "s a draw")))
    for family, counts in totals.items():
        draws = sum(counts[verdict] for verdict in VERDICTS)
        print(f"{family:26}" + "".join(f"{counts[v]:10}" for v in VERDICTS) + f"{counts['seconds'] / draws:10.1f}")


def meets_targets(counts):
    draws = sum(counts[verdict] for verdict in VERDICTS)
    answered = counts["covered"] + counts["uncovered"] + counts["wrong"]
    print(f"\n{answered} of {draws} answered, and {counts['covered']} of those covered")
    failures = counts["wrong"] + counts["crashed"] + counts["hung"]
    return not failures and answered >= ANSWERED * draws and counts["covered"] >= COVERED * answered


def main(first, count, *families):
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    awkward = importlib.import_module("awkward")
    for name in ("scipy.linalg", "scipy.special", *(f"theorywb.{name}" for name in _LOADED_ONCE)):
        importlib.import_module(name)
    threadpool_limits(1)
    totals = defaultdict(Counter)
    for seed in range(int(first), int(first) + int(count)):
        family = awkward.family_of(seed).__name__
        if families and family not in families:
            continue
        problem, verdict, ratio, what, seconds = run(awkward, seed)
        totals[family].update({verdict: 1, "seconds": seconds})
        if verdict != "covered":
            print(f"{seed} {verdict} ({family}, ratio {ratio:.3g}, {seconds:.1f} s) {problem} -> {what}", flush=True)
    totals["all"] = sum(totals.values(), Counter())
    print_totals(totals)
    return 0 if meets_targets(totals["all"]) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
