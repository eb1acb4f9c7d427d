"""The commands that work on the store: `llmxai history`, `errors` and `erase`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from datetime import UTC, datetime
from itertools import pairwise

import msgspec

from pytest_llmxai.engine.project import default_store
from pytest_llmxai.evidence.runs import PastVerdict
from pytest_llmxai.report import terminal
from pytest_llmxai.report.history import PARTS, changed
from pytest_llmxai.report.wording import cell_name, figure
from pytest_llmxai.store.database import FILE_NAME, Store
from pytest_llmxai.store.queries import NO_ONE, erase, latest_errors, past_verdicts
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import count, quoted_lines

_COLUMNS = ("time (UTC)", "commit", "n", "mean", "at least", "at most", "verdict", "changed")


def run_history(args: Namespace) -> int:
    with _open_store(args) as store:
        verdicts = past_verdicts(store)
    for name in ("study", "llm", "metric"):
        if wanted := getattr(args, name):
            verdicts = [each for each in verdicts if getattr(each, name) == wanted]
    if args.json:
        print(msgspec.json.Encoder().encode_lines(verdicts).decode(), end="")
        return 0
    gates: dict[object, list[PastVerdict]] = {}
    for verdict in verdicts:
        gates.setdefault((verdict.cell_key, verdict.gate), []).append(verdict)
    tables = ("\n".join(_history_lines(runs)) for runs in gates.values())
    print("\n\n".join(tables) or "No verdict is stored.")
    return 0


def _history_lines(runs: list[PastVerdict]) -> Iterator[str]:
    rows = []
    explainers: dict[str, str] = {}
    for before, run in pairwise([runs[0], *runs]):
        explainers.setdefault(run.explainer, run.time[:10])
        unusual = " (expected)" if run.held else " (unexpected)"
        rows.append(
            [
                run.time[:16].replace("T", " "),
                (run.commit or "-")[:7],
                *map(figure, (run.n, run.value, run.bound, run.upper_bound)),
                run.verdict + unusual * (run.held != (run.verdict == "pass")),
                ", ".join(PARTS[part] for part in changed(before.hashes, run.hashes)),
            ]
        )
    yield from terminal.paragraph(f"{cell_name(runs[0])}: {runs[0].gate}")
    named = (f"{explainer} from {day}" for explainer, day in explainers.items())
    yield from terminal.paragraph(f"Explainer: {'; '.join(named)}")
    yield from map(str.rstrip, terminal.table(_COLUMNS, rows))


def run_errors(args: Namespace) -> int:
    with _open_store(args) as store:
        errors = latest_errors(store, args.n)
    shown = (
        f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC\n{quoted_lines(text)}"
        for time, text in errors
    )
    print("\n\n".join(shown) or "No error is stored.")
    return 0


def run_erase(args: Namespace) -> int:
    if args.id == NO_ONE:
        raise StudyError("The id is empty. Give it as a report has it.")
    with _open_store(args) as store:
        found = erase(store, args.id, args.unlinked)
    replies = count(found.replies, "reply", "replies")
    said = [f"Deleted {replies}, the prepared samples and the error texts."]
    is_missed = not (found.is_known or args.unlinked)
    if is_missed:
        said.append("The store did not have this id. Check that it is spelt as in a report.")
    if found.unlinked:
        said.append(
            f"The applicant may still be in {count(found.unlinked, 'reply', 'replies')} that no "
            "run has linked to an id. Add --unlinked to delete those, or first run each study on "
            "the data that it had, to link the replies that it still uses."
        )
    print("\n".join(line for sentence in said for line in terminal.paragraph(sentence)))
    return int(is_missed or found.unlinked > 0)


def _open_store(args: Namespace) -> AbstractContextManager[Store]:
    folder = args.store or default_store()
    if not (folder / FILE_NAME).is_file():
        raise StudyError(f"{folder} holds no store. Run a study, or name its store with --store.")
    return closing(Store(folder))
