"""Evidence of logged notices, read and scored by the product, as a run or as an audit."""

from random import Random

from msgspec.structs import replace

from pytest_llmxai.evidence.cases import Lines
from pytest_llmxai.evidence.runs import RunEvidence, RunRecord, StudyRecord
from pytest_llmxai.evidence.verdicts import GateSpec
from pytest_llmxai.gates.deciding import Census
from pytest_llmxai.prompts.prompted_sample import new_case
from pytest_llmxai.report.totals import add_totals, totals_of
from pytest_llmxai.scoring.score import score
from pytest_llmxai.study.prepared import Dictionary, Instance, Prepared
from tests.report import sample

KEY = (sample.STUDY, "card", "production", "notice")
STATEMENTS = {
    "dti": "Excessive obligations in relation to income",
    "annual_inc": "Income insufficient for amount of credit requested",
    "credit_age": "Limited credit experience",
    "inq_last_6mths": "Number of recent inquiries on credit bureau report",
    "pub_rec": "Garnishment or attachment",
    "emp_length": "Length of employment",
    "revol_util": "Proportion of balances to credit limits is too high",
    "delinq_2yrs": "Delinquent past or present credit obligations",
}


def listing(names):
    reasons = (f"{place}. {STATEMENTS[name]}" for place, name in enumerate(names, 1))
    return "\n".join(["We could not approve your application, for these reasons:", *reasons])


def faithful(case):
    return listing(case.reference)


def with_a_favourable_factor(case):
    return listing([*case.reference[:-1], min(case.contributions, key=case.contributions.get)])


def run(write=faithful, size=40, redact=False, gate=None, prompt=None, schema=None, **instance):
    """`write` gives each case its reply. `instance` sets fields of each, from its contributions."""
    gate = {"metric": "faithful", "min": 0.8} | (gate or {})
    instances = [_instance(number, instance) for number in range(size)]
    card = sample.card("card", list(STATEMENTS), size)
    prepared = Prepared(
        card=card,
        instances=instances,
        examples=[],
        shots={},
        mean_magnitude=dict.fromkeys(STATEMENTS, 1.0),
        dictionary=Dictionary(features=list(STATEMENTS), statements=STATEMENTS),
    )
    cell = sample.logged_cell(KEY, prepared, schema, {"mode": "notice", "top": 2} | (prompt or {}))
    cell.lines = Lines(checked=size, total=size, logged=size, eligible=size)
    cases = [new_case(cell, each, position, ()) for position, each in enumerate(instances)]
    for case in cases:
        case.number, case.segments = case.position, [f"sex: {'FM'[case.position % 2]}"]
        case.take(score(cell, case, write(case)))
    groups = ["sex: F", "sex: M"] if "by" in gate else [None]
    study = StudyRecord(
        name=sample.STUDY, file="loans.llmxai.toml", settings={"gates": [gate]}, redact=redact
    )
    evidence = RunEvidence(
        run=RunRecord(started_at=sample.STARTED),
        studies=[study],
        models=[card],
        cells=[cell],
        gates=[GateSpec(*KEY, index=0, group=group, **gate) for group in groups],
        cases=cases,
    )
    return sample.decided(evidence)


def audited(evidence, batch=7):
    """The same letters as an audit counts them: its evidence, and the cases that it keeps."""
    cell, cases = evidence.cells[0], evidence.cases
    totals, census = totals_of(cell, []), Census([cell], evidence.gates)
    for start in range(0, len(cases), batch):
        add_totals(totals, totals_of(cell, cases[start : start + batch]))
    for case in cases:
        census.add_instance([case])
    verdicts = census.verdicts()
    kept = [case for case in cases if case.verdict != "ok"]
    return replace(evidence, cases=kept[:2], totals=[totals], verdicts=verdicts), kept


def _instance(number, fields):
    random = Random(number)
    sizes = [0.9, 0.6, 0.3, 0.1, -0.1, -0.2, -0.3, -0.4]
    random.shuffle(sizes)
    amounts = {name: it + random.random() / 50 for name, it in zip(STATEMENTS, sizes, strict=True)}
    return Instance(
        id=f"APP-{random.getrandbits(40)}",
        stratum="declined",
        probability=random.uniform(0.3, 0.6),
        declined=True,
        outcome=None,
        values={name: random.randrange(10_000_000, 99_999_999) / 100 for name in STATEMENTS},
        contributions=amounts,
        **{name: make(number, amounts) for name, make in fields.items()},
    )
