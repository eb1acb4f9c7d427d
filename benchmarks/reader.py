"""How often letters get the right verdict, from the patterns alone and with a judge.

python benchmarks/reader.py                          # replays the replies that are committed
python benchmarks/reader.py --judge module:function  # asks your own judge
python benchmarks/reader.py --export FILE            # writes the prompts that have no reply yet

benchmarks/letters/README.md says how the letters and the replies were made.
"""

import argparse
import csv
import hashlib
import json
import pkgutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import msgspec
from measure import print_header, print_row

from pytest_llmxai import Checker
from pytest_llmxai.checking.truths import CheckedApplicant, Truths
from pytest_llmxai.scoring.score import judge_messages, score
from pytest_llmxai.scoring.trial import Trial

LETTERS = Path(__file__).with_name("letters")
MODES = {"letters.jsonl": "notice", "default.jsonl": "notice", "answers.jsonl": "answer"}
SCRATCH = tempfile.TemporaryDirectory()


def key_of(messages):
    return hashlib.sha256(json.dumps(messages).encode()).hexdigest()[:16]


def read_lines(path):
    return (
        [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.exists() else []
    )


class Replay:
    """A judge that gives the committed reply to each prompt."""

    def __init__(self, folder):
        self.replies = {it["key"]: it["reply"] for it in read_lines(folder / "replies.jsonl")}

    def __call__(self, context):
        return self.replies[key_of(context.messages)]


def checker_for(folder, name, judge):
    """The dictionary gains each feature's categories, as a study's does from its data."""
    with (folder / "dictionary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    letters, path = read_lines(folder / "letters.jsonl"), Path(SCRATCH.name) / "dictionary.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "categories"])
        writer.writeheader()
        for row in rows:
            values = {letter["values"][row["feature"]] for letter in letters}
            writer.writerow(
                row | {"categories": ";".join(sorted(v for v in values if type(v) is str))}
            )
    product = (folder / "product.txt").read_text("utf-8").strip()
    return Checker(MODES[name], path, product=product, judge=judge, store=None)


def facts_of(letter):
    return {name: letter.get(name) for name in ("contributions", "values", "question")}


def verdicts(folder, name, judge):
    """Each letter with its result."""
    checker = checker_for(folder, name, judge)
    return [(it, checker.check(it["text"], **facts_of(it))) for it in read_lines(folder / name)]


def export(folder):
    """The prompts of the trial and of each letter. A checker would ask the latter only later."""
    replay, prompts = Replay(folder), {}
    for name in ("letters.jsonl", "answers.jsonl"):
        checker = checker_for(folder, name, replay)
        for letter in read_lines(folder / name):
            applicant = CheckedApplicant(checker._rules, Truths(**facts_of(letter)))
            rules, due = applicant.rules, applicant.due
            if not prompts:
                prompts |= {f"trial-{n}": it for n, it in enumerate(Trial(rules).messages)}
            prompts[letter["id"]] = judge_messages(rules, score(rules, due, letter["text"]))
    asked = {name: msgspec.to_builtins(it) for name, it in prompts.items() if it}
    return [
        {"key": key_of(it), "letter": name, "messages": it}
        for name, it in asked.items()
        if key_of(it) not in replay.replies
    ]


def figures(results):
    by_id = {letter["id"]: result for letter, result in results}
    right = [result.verdict for letter, result in results if letter["faithful"]]
    faults = [(letter, result) for letter, result in results if not letter["faithful"]]
    under_ok = [result for letter, result in faults if by_id[letter["base"]].ok]
    counts = Counter(right)
    return [
        f"{sum(result.ok for result in under_ok)} of {len(under_ok)}",
        f"{sum(result.ok for _, result in faults)} of {len(faults)}",
        f"{sum(result.verdict == 'wrong' for _, result in faults)} of {len(faults)}",
        f"{counts['wrong']} of {len(right)}",
        f"{counts['ok']} of {len(right)}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--part", default="set_aside", choices=["set_aside", "tuning"])
    parser.add_argument("--judge", help="module:function, which gets messages and schema")
    parser.add_argument("--export", type=Path)
    parser.add_argument("--show", action="store_true", help="print each letter that is misjudged")
    args = parser.parse_args()
    folders = sorted((LETTERS / args.part).iterdir())
    if args.export:
        prompts = (json.dumps(it | {"lender": f.name}) for f in folders for it in export(f))
        args.export.write_text("".join(f"{line}\n" for line in prompts), "utf-8")
        return
    sys.path.insert(0, "")
    own = args.judge and pkgutil.resolve_name(args.judge)
    runs = {
        "Patterns alone": [it for f in folders for it in verdicts(f, "letters.jsonl", None)],
        "With a judge": [
            it for f in folders for it in verdicts(f, "letters.jsonl", own or Replay(f))
        ],
        "Default prompt, patterns alone": [
            it for f in folders for it in verdicts(f, "default.jsonl", None)
        ],
        "Answers, patterns alone": [
            it for f in folders for it in verdicts(f, "answers.jsonl", None)
        ],
        "Answers, with a judge": [
            it for f in folders for it in verdicts(f, "answers.jsonl", own or Replay(f))
        ],
    }
    columns = ["Faults ok, of ok letters", "Faults ok", "Faults wrong", "Right accused", "Right ok"]
    print_header(["Reader"], columns)
    for name, results in runs.items():
        print_row(name, *figures(results))
    for name, results in runs.items() if args.show else ():
        for letter, result in results:
            is_accused = letter["faithful"] and result.findings
            if is_accused or (result.ok != letter["faithful"] and (result.ok or "judge" in name)):
                print(f"\n{name}: {letter['id']} ({letter['fault']})\n{result!r}")


if __name__ == "__main__":
    main()
