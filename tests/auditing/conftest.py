import json
from pathlib import Path

import pytest

from pytest_llmxai.auditing import audited_model, auditor, batches, start
from pytest_llmxai.engine.selection import new_run, whole_study

LOG = {"log": {"replies": "replies.jsonl"}}
REASONS = {"sample": {"strata": "declined"}, "prompts": {"codes": {"mode": "reasons"}}}
FAITHFUL = {"metric": "faithful", "min": 0.9}


class Lender:
    """A project whose logs are audited in this process, which is quicker than the command."""

    def __init__(self, project):
        self.project = project
        sums = {loan: sum(each.values()) for loan, each in project.contributions.items()}
        self.declined = [loan for loan in sums if sums[loan] > 0]
        self.approved = [loan for loan in sums if sums[loan] < 0]

    def right(self, loans=None):
        loans = self.declined if loans is None else loans
        return [{"instance": it, "reply": self.project.top(it, adverse=True)} for it in loans]

    def write(self, lines, name="replies.jsonl", **sections):
        texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        self.project.write(name, "\n".join(texts))
        self.project.study(**{"llms": LOG, "gates": [FAITHFUL]} | REASONS | sections)

    def audit(self, *overrides, metrics=()):
        study = Path("study.llmxai.toml")
        run = new_run("reuse", None)
        with whole_study(study, run, overrides, None, None, lambda _: metrics) as selection:
            self.result = start.run_audit(selection, print)
        return self.project.summary()


class InThisProcess:
    def __init__(self, module, name, selection, *_):
        self.result = lambda kind: auditor.Auditor(selection, print, print).run()
        self.close = lambda: None


@pytest.fixture
def lender(project, monkeypatch):
    monkeypatch.setattr(start, "Child", InThisProcess)
    monkeypatch.setattr(audited_model, "_BATCH_LINES", 25)
    monkeypatch.setattr(batches, "_WORTH_STARTING", 10**6)
    return Lender(project)
