"""The sections of cases, plots, groups and tables. The script lists the cases and draws."""

import re
from collections.abc import Mapping

from pytest_llmxai.report import files
from pytest_llmxai.report.html import plain
from pytest_llmxai.report.html.elements import (
    Content,
    Html,
    as_text,
    cases_address,
    fragment,
    section,
    tag,
)
from pytest_llmxai.report.html.payload import CaseListing
from pytest_llmxai.report.html.plain import description, without_codes
from pytest_llmxai.report.records import GroupGap, Groups, ReportTable, Summary
from pytest_llmxai.report.wording import NO_FIGURE, STRATA, cell_name, dollars, figure
from pytest_llmxai.study.prepared import Value
from pytest_llmxai.study.text import count

_PASSED = cases_address(finding="faithful")


_KEYS = ("study", "model", "llm", "prompt")
_MONEY = ("cost", "judge_cost")
_OPEN_ROWS = 12
_SHORT = 32  # longer text may wrap
_WORDS = {
    **{word.lower(): word for word in ("LLM", "K", "KS", "SD", "Q1", "Q3", "JSON", "n")},
    "tau": "τ",
}
_HEADINGS = {
    "pr_auc": "PR-AUC",
    "macro_f1": "Macro-F1",
    "title": "Requirement",
    "feature": "Factor",
    "stratum": "Decision",
}


def cases_section(summary: Summary, built: Mapping[str, ReportTable], listing: CaseListing) -> Html:
    unread = "unread" in built and fragment("unread", grid=grid(built["unread"], summary, listing))
    metrics = _metric_select(listing, "case-metric")
    return fragment("cases", left_out=_left_out(summary, listing), metrics=metrics, unread=unread)


def _left_out(summary: Summary, listing: CaseListing) -> Content:
    listed, total = len(listing.cases), sum(cell.cases for cell in summary.cells)
    if listed >= total and not summary.audit:
        return None
    which: Content = "the worst of each model, LLM and prompt"
    if summary.audit:
        passed = count(sum(case.verdict == "ok" for case in listing.cases), "letter")
        which = (
            "the first that are wrong or for review, those that a verdict names, and ",
            tag("a", f"a seeded sample of {passed} that passed", href=_PASSED),
        )
    return tag(
        "p.empty",
        f"This page holds {listed:,} of the {total:,} cases: ",
        (which, ". "),
        tag("code", "cases.csv"),
        " has every case with a finding or unread text." if summary.audit else " has them all.",
        " Every verdict, plot and table rests on every case.",
        id="cap",
    )


def plots_section(listing: CaseListing) -> Html:
    return fragment("plots", metrics=_metric_select(listing, "plot-metric"))


def _metric_select(listing: CaseListing, name: str) -> Html:
    metrics = dict.fromkeys(metric for offered in listing.offered for metric in offered)
    options = (tag("option", metric, value=metric) for metric in metrics)
    default = tag("option", "Each prompt's own", value="")
    return tag("label.metric", "Metric", tag("select", default, options, name="metric", id=name))


def groups_section(summary: Summary) -> Content:
    gaps = [_gaps(each, len(summary.studies) > 1) for each in summary.groups]
    return gaps and fragment("groups", gaps=gaps)


def _gaps(groups: Groups, several: bool) -> Html:
    columns = ["Applicants", "Mean", "Gap"]
    if any(group.gap_low is not None for group in groups.groups):
        columns.append("95% interval")

    def row(group: GroupGap) -> Html:
        gap = "highest" if group.group == groups.highest else figure(group.gap)
        ends = map(figure, (group.gap_low, group.gap_high))
        interval = NO_FIGURE if group.gap_low is None else " to ".join(ends)
        figures = (figure(group.n), figure(group.mean), gap, interval)[: len(columns)]
        return tag("tr", tag("td.words", group.group), (tag("td", each) for each in figures))

    title = f"Gaps by {groups.by}"
    headings = (tag("th", each) for each in columns)
    table = tag(
        "table.figures",
        tag("thead", tag("tr", tag("th.words", "Group"), headings)),
        tag("tbody", map(row, groups.groups)),
    )
    return tag(
        "div.gaps",
        tag("h3", title),
        tag(
            "p.scope",
            f"{cell_name(groups, several)} · {groups.metric}: {plain.skill(groups.metric)}",
        ),
        tag("p.message", groups.text),
        tag("div.scroll", table, tabindex=0, role="region", aria_label=title),
    )


def tables_section(
    summary: Summary, built: Mapping[str, ReportTable], listing: CaseListing
) -> Html:
    def folded(paper: bool) -> list[Html]:
        chosen = (
            table for table in built.values() if table.paper == paper and table.name in files.TABLES
        )
        return [_folded(table, grid(table, summary, listing)) for table in chosen]

    ours, papers = folded(paper=False), folded(paper=True)
    return section(
        "tables",
        "Tables",
        ours and (tag("h3", "This run's tables"), ours),
        papers and fragment("paper", tables=papers),
    )


def grid(table: ReportTable, summary: Summary, listing: CaseListing) -> Html:
    """Rows are joined as text, since `tag` takes several times as long for each value."""
    columns = {name: [row[at] for row in table.rows] for at, name in enumerate(table.columns)}
    keys = list(zip(*(columns[name] for name in _KEYS if name in columns), strict=True))
    repeated = [bool(keys) and at > 0 and keys[at] == keys[at - 1] for at in range(len(table.rows))]
    _put_in_words(columns, listing)
    if not summary.studies[1:]:
        columns.pop("study", None)
    headings, cells = [], []
    for name, values in columns.items():
        is_words = any(isinstance(value, str | bool) for value in values)
        headings.append(tag("th.words" if is_words else "th", _heading(name), scope="col"))
        again = repeated if name in _KEYS else [False] * len(values)
        cells.append(_words(values, again) if is_words else _numbers(name, values))
    rows = (
        f"<tr{' class=continued' * again}>{''.join(row)}</tr>\n"
        for again, row in zip(repeated, zip(*cells, strict=True), strict=True)
    )
    content = tag("thead", tag("tr", headings)), tag("tbody", Html("".join(rows)))
    whole = tag("table.figures", content)
    return tag("div.scroll", whole, tabindex=0, role="region", aria_label=table.title)


def _folded(table: ReportTable, content: Html) -> Html:
    note = re.sub(r"\b[a-z]+_\w+", lambda column: f"“{_heading(column[0])}”", table.note)
    file = tag("code", files.TABLES[table.name])
    return tag(
        f"details.table.{'printed' * table.paper}",
        tag(
            "summary",
            table.title,
            " ",
            tag("span.aside", count(len(table.rows), "row")),
            tag("span.aside.unprinted", "Not printed. It is in ", file, "."),
        ),
        tag("p.aside", note, " In full in ", file, "."),
        content,
        id=f"table-{table.name}",
        open=table.paper and len(table.rows) <= _OPEN_ROWS,
    )


def _put_in_words(columns: dict[str, list[Value]], listing: CaseListing) -> None:
    """Name strata and factors as a reviewer knows them."""
    if "stratum" in columns:
        columns["stratum"] = [STRATA.get(str(name), name) for name in columns["stratum"]]
    if "title" in columns:
        columns["title"] = [without_codes(str(title)) for title in columns["title"]]
    if {"feature", "study", "model", "prompt"} <= columns.keys():
        cells = {(cell.study, cell.model, cell.prompt): cell for cell in listing.cells.values()}
        places = zip(columns["study"], columns["model"], columns["prompt"], strict=True)
        for at, (study, model, prompt) in enumerate(places):
            name, cell = columns["feature"][at], cells.get((str(study), str(model), str(prompt)))
            if words := name and cell and description(cell, str(name)):
                columns["feature"][at] = f"{words} ({name})"


def _heading(column: str) -> str:
    first, *rest = column.split("_")
    words = [_WORDS.get(first, first.capitalize()), *(_WORDS.get(word, word) for word in rest)]
    return _HEADINGS.get(column, " ".join(words))


def _words(values: list[Value], repeated: list[bool]) -> list[str]:
    texts = map(figure, values)
    return [
        f"<td class={'again' if again else 'long' if len(text) > _SHORT else 'words'}>"
        f"{as_text(text)}</td>"
        for text, again in zip(texts, repeated, strict=True)
    ]


def _numbers(column: str, values: list[Value]) -> list[str]:
    if column in _MONEY:
        return [f"<td>{dollars(v) if isinstance(v, float) else figure(v)}</td>" for v in values]
    return [f"<td>{figure(value)}</td>" for value in values]
