"""Asking each question in a process of its own, so that no cache, crash or endless loop reaches the next."""

import importlib
import multiprocessing
import pkgutil
import resource
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import theorywb as tw
from recorded.facts import FAILURE, Answer, Failure

MOST_SECONDS = 120  # of processor time for one question, which is many times what the slowest takes


class Reply(NamedTuple):
    question: str
    answer: Answer
    seconds: float  # of processor time


def import_the_package() -> None:
    """Import every module now, or else each process would import those that it needs again."""
    for module in pkgutil.walk_packages(tw.__path__, "theorywb."):
        if module.name != "theorywb.__main__":
            importlib.import_module(module.name)


def _answer(ask: Callable[[], Answer], pipe: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    with warnings.catch_warnings(action="ignore", category=tw.Notice), threadpool_limits(1):
        try:
            answer = ask()
        except (tw.NoAnswerError, tw.InputError) as refusal:
            answer = {FAILURE: Failure("refused", str(refusal))}
        except Exception as error:
            answer = {FAILURE: Failure("crashed", repr(error))}
    pipe.send((answer, time.process_time()))


def replies(questions: Mapping[str, Callable[[], Answer]], jobs: int) -> Iterator[Reply]:
    """Ask the questions, `jobs` at a time, and yield each reply as soon as it comes."""
    context = multiprocessing.get_context("fork")
    waiting = list(questions)
    running = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                name = waiting.pop(0)
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_answer, args=(questions[name], sender))
                process.start()
                sender.close()
                running[receiver] = (name, process)
            for receiver in wait(list(running)):
                name, process = running.pop(receiver)
                try:
                    answer, seconds = receiver.recv()
                except EOFError:
                    message = f"its process died, or used up its {MOST_SECONDS} processor seconds"
                    answer = {FAILURE: Failure("crashed", message)}
                    seconds = 0.0
                receiver.close()
                process.join()
                yield Reply(name, answer, seconds)
    finally:
        for _, process in running.values():
            process.kill()
