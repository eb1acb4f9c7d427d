"""The figures of a run as JUnit properties, and a JUnit file where there is no pytest."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pytest_llmxai.evidence import pick
from pytest_llmxai.evidence.verdicts import Verdict
from pytest_llmxai.gates.gate_wording import outcome
from pytest_llmxai.report import overview
from pytest_llmxai.report.records import Summary
from pytest_llmxai.report.wording import cell_name
from pytest_llmxai.study.text import one_line

Properties = list[tuple[str, str]]

_GATE_FIELDS = (
    "study model llm prompt metric verdict expect value bound upper_bound threshold confidence n "
    "defined baseline baseline_prompt margin stratum segment by group candidate_mean baseline_mean "
    "best_value chance needed stopped_at replies reused replaced oldest_reply"
)


def gate_properties(verdict: Verdict) -> Properties:
    """A gate's settings and figures, named as in summary.json. A null is left out."""
    found = pick(verdict, _GATE_FIELDS).items()
    causes = ((f"cause.{place}", cause.text) for place, cause in enumerate(verdict.causes, 1))
    return [(name, _text(value)) for name, value in (*found, *causes) if value is not None]


def suite_properties(summary: Summary) -> Properties:
    """What the run as a whole found, with its notices first."""
    cost = summary.calls.cost
    found: list[tuple[str, object]] = [
        *_numbered("notice", summary.notices),
        *_fields("", summary, "complete held failed state headline"),
        *_fields("calls.", summary.calls, "made reused"),
        ("calls.cost", "unknown" if cost is None else cost),
        *_numbered("reference", overview.references(summary)),
        *_numbered("gap", overview.gaps(summary)),
        *_numbered("uncovered", map(cell_name, summary.uncovered)),
    ]
    if summary.lines:
        found += _fields("lines.", summary.lines, "total checked unchecked logged eligible")
    for study in summary.studies:
        found += _numbered(f"override.{study.name}", study.overrides)
    for cell in summary.cells:
        name = ".".join(cell.cell_key)
        found += _fields(f"{name}.", cell, "cases valid errors ok wrong review")
        counts = _fields(f"{name}.", cell, "with_findings with_unread too_close removed")
        found += [(field, number) for field, number in counts if number]
        found += [(f"{name}.findings.{kind}", replies) for kind, replies in cell.findings.items()]
        found += [(f"{name}.{metric}", scores.mean) for metric, scores in cell.metrics.items()]
    for gate in summary.gates:
        name = ".".join(filter(None, (*gate.cell_key, f"gate.{gate.index}", gate.group)))
        found.append((name, f"{gate.title}: {outcome(gate.verdict, gate.expect)}"))
        found += _fields(f"{name}.", gate, "value bound n")
        found += _numbered(f"{name}.why", overview.why(gate))
    return [(_text(f"llmxai.{name}"), _text(value)) for name, value in found if value is not None]


def _fields(prefix: str, record: object, names: str) -> list[tuple[str, object]]:
    return [(prefix + name, value) for name, value in pick(record, names).items()]


def _numbered(name: str, texts: Iterable[str]) -> list[tuple[str, object]]:
    return [(f"{name}.{place}", text) for place, text in enumerate(texts, 1)]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else one_line(str(value), 2000)


def render(summary: Summary) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="llmxai", time="0")
    properties = SubElement(suite, "properties")
    for name, value in suite_properties(summary):
        SubElement(properties, "property", name=name, value=value)
    for gate, source in zip(summary.gates, summary.provenance, strict=True):
        if gate.held:
            kind = "skipped" if gate.expect == "fail" else None  # as pytest shows an xfail
        else:
            kind = "error" if gate.verdict == "incomplete" else "failure"
        name = f"{cell_name(gate, False)}: gate {gate.index}: {gate.title}"
        said = [f"{gate.verdict}: {gate.message}", source.text, *overview.why(gate)]
        _test(suite, gate.study, name, kind, " ".join(said))
    for cell in summary.cells:
        kind = "error" if cell.errors else "failure" if cell.ungated_invalid else None
        counts = f"{cell.valid} valid, {cell.invalid} invalid, {cell.errors} in error."
        _test(suite, cell.study, f"{cell_name(cell, False)}: cases", kind, counts)
    # A run can be red for neither a gate nor a case, and then this file must not be green.
    if summary.failed and not suite.findall("testcase/failure") + suite.findall("testcase/error"):
        _test(suite, "llmxai", "run", "failure", " ".join([summary.headline, *summary.notices]))
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _test(suite: Element, study: str, name: str, kind: str | None, message: str) -> None:
    test = SubElement(suite, "testcase", classname=one_line(study), name=one_line(name, 1000))
    test.set("time", "0")
    text = one_line(message, 4000)
    SubElement(test, kind or "system-out", {"message": text} if kind else {}).text = text
