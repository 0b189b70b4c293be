"""Reading, writing and comparing records. A record maps the name of each question to its answer.

It is stored as TOML, with a table for each question and a line for each fact, so that a diff shows what moved.
"""

import json
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

from recorded.facts import FAILURE, Answer, Change, Fact, Failure

Record = dict[str, Answer]

_FACT_TYPES = {fact_type.__name__: fact_type for fact_type in get_args(Fact)}
_HEADING = "# The answers that benchmarks/record.py expects. Change them with its option --update.\n"


def read(path: Path) -> Record:
    """Read a record. A file that does not exist yet is an empty one."""
    if not path.exists():
        return {}
    record = {}
    for question, parts in tomllib.loads(path.read_text(encoding="utf-8")).items():
        record[question] = {part: _FACT_TYPES[name](*fields) for part, (name, *fields) in parts.items()}
    return record


def table(question: str, answer: Answer) -> str:
    """Write one answer as a TOML table. Strings and lists are spelled in TOML as they are in JSON."""
    lines = ["", f"[{json.dumps(question)}]"]
    for part, fact in answer.items():
        fields = json.dumps([type(fact).__name__, *fact], ensure_ascii=False)
        lines.append(f"{json.dumps(part)} = {fields}")
    return "\n".join(lines) + "\n"


def write(path: Path, record: Record) -> None:
    """Replace the baseline. The reasons of refusals are left out, since their wording may change freely."""
    tables = []
    for question, answer in sorted(record.items()):
        if FAILURE in answer:
            answer = {FAILURE: Failure(answer[FAILURE].how)}
        tables.append(table(question, answer))
    scratch = path.with_suffix(".partial")
    scratch.write_text(_HEADING + "".join(tables), encoding="utf-8")
    scratch.replace(path)


def has_crashed(answer: Answer) -> bool:
    return FAILURE in answer and answer[FAILURE].how == "crashed"


def _changes_of_answer(old: Answer, new: Answer) -> Iterator[Change]:
    if FAILURE in new:
        if has_crashed(new) or FAILURE not in old:
            yield Change(True, f"{new[FAILURE].how}: {new[FAILURE].message}")
        return
    if FAILURE in old:
        yield Change(False, "it was refused, and is now answered")
        return

    for part in {**old, **new}:
        if part not in new:
            yield Change(True, f"{part}: it is now null, and was {' '.join(old[part])}")
        elif part not in old:
            yield Change(False, f"{part}: it was null, and is now {' '.join(new[part])}")
        elif type(old[part]) is not type(new[part]):
            yield Change(True, f"{part}: {old[part]} became {new[part]}")
        else:
            for change in old[part].changes(new[part]):
                yield Change(change.is_regression, f"{part}: {change.text}")


def compare(baseline: Record, current: Record) -> Iterator[Change]:
    """Yield every regression and every improvement, each named by its question."""
    for question in sorted({*baseline, *current}):
        if question not in current:
            yield Change(True, f"{question}: the baseline has this question, but it is no longer asked")
        elif question not in baseline:
            yield Change(True, f"{question}: the baseline lacks this question; add it with --update")
        else:
            for change in _changes_of_answer(baseline[question], current[question]):
                yield Change(change.is_regression, f"{question}: {change.text}")


def answered_already(names: Iterable[str], file: Path | None) -> Record:
    """Return the answers that an interrupted run left in a file for these questions, and say how many there are."""
    earlier = read(file) if file else {}
    record = {name: earlier[name] for name in names if name in earlier}
    if record:
        print(f"{len(record)} answers are taken from {file}, and are not asked again.")
    return record
