"""Where a record keeps its id and its reply: at the study's paths, or in a tracing tool's way."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pytest_llmxai.data.tables.dialect import SUMMARY
from pytest_llmxai.data.tables.json_records import BadLine
from pytest_llmxai.data.tables.rows import cleaned
from pytest_llmxai.logs.documents import (
    LoggedAnswer,
    Pairs,
    answers_in,
    cell_value,
    in_spelling_of,
    is_like_a_letter,
    items,
    texts_in,
    turns_in,
)
from pytest_llmxai.logs.log_records import Records
from pytest_llmxai.modes import task_for
from pytest_llmxai.study.paths import RepeatedKey, decoded, follow, members, reply_at
from pytest_llmxai.study.spec import Llm, Prompt

# What an export puts under or between its rows. Any other loose text may be part of a letter.
_REMARK = re.compile(
    rf"(?:{SUMMARY.removeprefix('(?i)')})(?: of)?(?: (?:rows|records|letters))?[\W\d]*$"
    r"|\W*$|# |\W*\d[\d,.]* (?:rows?|records?|letters?)\b|\W*(?:page \d|source:|end of "
    r"|confidential\b|(?:report |file )?(?:generated|exported|printed|created|downloaded)[ :])",
    re.IGNORECASE,
)

_DEEPEST = 64  # steps within steps

_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion")
_FLATTENED = re.compile(
    r"(?:gen_ai\.completion|llm\.output_messages)\.(\d+)\.(.*(?:content|text|arguments|_json))"
)
_OF_A_CALL = ("gen_ai.response.finish_reasons", "gen_ai.request.model", *_OUTPUTS)
_KINDS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
_NO_WRITING = re.compile("(?i)embed|rerank|retriev|tool|agent|chain|workflow|guardrail|eval|prompt")
_OTHER_OUTPUTS = ("output.value", "traceloop.entity.output", "langfuse.observation.output")
_FAILED = (2, "STATUS_CODE_ERROR")
_NESTS = {"resourcespans": ("scopespans", "spans"), "resourcelogs": ("scopelogs", "logrecords")}


class Shape:
    """Records with `instance` and `reply`, or with those wherever the study's paths say."""

    usual_instance, usual_reply = "instance", "reply"
    keeps_lists_as_text = False  # as every table does

    def __init__(self, llm: Llm, records: Records, prompts: Collection[Prompt]) -> None:
        self.is_prose = all(task_for(it.mode).is_prose and not it.text_path for it in prompts)
        self._takes_lists = not (self.is_prose or any(it.ranking_path for it in prompts))
        self._is_conversation = all(task_for(it.mode).is_answer for it in prompts)
        self._question_path = in_spelling_of(records.header, llm.question_path or "question")
        paths = llm.instance_path or self.usual_instance, llm.reply_path or self.usual_reply
        paths = in_spelling_of(records.header, paths[0]), in_spelling_of(records.header, paths[1])
        # Paths that share a `*` lead into a list of records.
        shared = re.match(r"(.+)\.\*\..*\n\1\.\*\.", "\n".join(paths))
        self._list_path = shared[1] if shared and type(self) is Shape else ""
        start = len(f"{self._list_path}.*.") if self._list_path else 0
        self.instance_path, self.reply_path = (path[start:] for path in paths)
        self.is_text, self._width = records.is_text, len(records.header)
        # In another tool's log, "model" and "prompt" are likely to mean the LLM and its input.
        self.has_our_keys = type(self) is Shape and not (llm.instance_path or llm.reply_path)

    def split(self, record: Any) -> Iterator[Any]:
        """The lines that one record of the file holds. Each has the fields around its list."""
        lists = self._lists_in(record) if isinstance(record, tuple) else None
        if lists is None:
            yield record
            return
        around = [pair for pair in record if pair[0] in ("llm", "model", "prompt")]
        for line in (line for each in lists for line in each):
            yield (*around, *line) if isinstance(line, tuple) else line

    def survey(self, lines: Callable[[], Iterable[Pairs]]) -> None:
        """Learn what one line alone cannot tell."""

    def instance(self, line: Pairs) -> str:
        if not (found := self.found(line, self.instance_path)):
            raise BadLine(
                f'it has no id at "{self.instance_path}". Set instance_path to where the id is.'
            )
        try:
            first, *others = map(id_text, found)
        except BadLine as error:
            raise BadLine(f'"{self.instance_path}" {error}') from None
        if any(other != first for other in others):
            raise BadLine(f'"{self.instance_path}" leads to several ids. Name one of them.')
        return first

    def answers(self, line: Pairs) -> list[LoggedAnswer]:
        """Empty for a line that cannot hold a reply."""
        return [] if self.is_text and self._is_remark(line) else self.at_reply_path(line)

    def found(self, line: Pairs, path: str) -> list[Any] | None:
        try:
            return follow(line, path, cell_value, cleaned)
        except RepeatedKey as key:
            raise _repeated(key) from None

    def at_reply_path(self, line: Pairs) -> list[LoggedAnswer]:
        holders = []
        if self._is_conversation and (turns := self._turns(line)):
            return turns

        def opener(value: Any) -> Any:
            holders.append(cell_value(value))
            return holders[-1]

        try:
            reply = reply_at(line, self.reply_path, self.is_prose, opener, cleaned)
        except RepeatedKey as key:
            raise _repeated(key) from None
        except LookupError:
            raise BadLine(
                f'it has no reply at "{self.reply_path}". Set reply_path to where the reply is.'
            ) from None
        reply = decoded(reply, '"')
        if self._takes_lists and (self._width or self.keeps_lists_as_text):
            reply = cell_value(reply, "[")
        if self.has_our_keys and not self.is_prose:  # any key may be the reply's own
            return [LoggedAnswer(reply, tuple(holders))]
        return answers_in(cell_value(reply) if self.is_prose else reply, self.is_prose, (*holders,))

    def _turns(self, line: Pairs) -> list[LoggedAnswer]:
        """The answers at the reply's path or, with nothing there, in `messages`."""
        asked = self.found(line, self._question_path) or [None]
        question = asked[0] if isinstance(asked[0], str) else None
        found = self.found(line, self.reply_path) or self.found(line, "messages") or []
        answers = (answer for each in found for answer in turns_in(each, question))
        return [answer._replace(holders=(line, *answer.holders)) for answer in answers]

    def _lists_in(self, record: Pairs) -> list[Any] | None:
        """The lists of lines that the paths name, or the one list of a record that is no line."""
        with suppress(BadLine):
            if self._list_path:
                lists = [cell_value(each) for each in self.found(record, self._list_path) or [0]]
                return lists if all(isinstance(each, list) for each in lists) else None
            lists = [value for _, value in record if any(map(members, items(value)))]
            paths = self.instance_path, self.reply_path
            if len(lists) == 1 and not any(self.found(record, path) for path in paths):
                has_ids = any(self.found(line, self.instance_path) for line in lists[0])
                return lists if has_ids else None
        return None

    def _is_remark(self, row: Pairs) -> bool:
        """A total or a comment, under or between the rows of a table. No id is worded like one."""
        is_short = len(row) < self._width
        filled = [cell.strip() for _, cell in row if isinstance(cell, str) and cell.strip()]
        has_words = any(re.search(r"[^\W\d]", cell) for cell in filled[1:])
        if not is_short and (
            not filled or has_words or (filled[1:] and re.search(r"\d", filled[0]))
        ):
            return False
        text = " ".join(filled).removeprefix("# " if is_short else "")
        is_reply = not is_short and dict(row).get(self.reply_path, "").strip() == filled[0]
        if _REMARK.match(text) and not is_reply and not is_like_a_letter(text):
            return True
        if is_short:
            raise BadLine(
                "it has too few cells, and may be part of a letter. Put quotes around a letter "
                "of several lines, or remove the row."
            )
        return False


def _repeated(key: RepeatedKey) -> BadLine:
    return BadLine(f'"{key}" is repeated. Give the id and the reply once each.')


_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d+")


def id_text(value: object) -> str:
    if isinstance(value, float) and abs(value) >= 2**53:
        value = f"{value:.1e}"
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not (text := cleaned(value)):
        raise BadLine("must be an id, as text or a whole number.")
    if _ROUNDED.fullmatch(text):
        raise BadLine("has been rounded to scientific notation. Export the ids as text.")
    return text


class TraceStep(NamedTuple):
    """A record's place in its trace. An id that it lacks is empty."""

    trace: str
    id: str
    parent: str
    is_call: bool
    output: Any = None  # of a step that is not read as a reply


class TracedShape(Shape):
    """A call takes its id from a step around it, and a letter that no call gave is refused."""

    def step(self, line: Pairs) -> TraceStep:
        raise NotImplementedError

    def replies(self, line: Pairs) -> list[LoggedAnswer]:
        """Those of a step that is meant to hold one."""
        raise NotImplementedError

    def survey(self, lines: Callable[[], Iterable[Pairs]]) -> None:
        """A step is exported after those within it, so their lines cannot be read in one pass."""
        self._ids: dict[tuple[str, str], str | None] = {}  # by trace and step; None if several
        self._parents: dict[tuple[str, str], str] = {}
        self._outside: set[int] = set()
        lacks_id = False
        for line in lines():
            step = self.step(line)
            self._outside.update(_letters(step, step.output))
            lacks_id = lacks_id or (step.is_call and not self._own_id(line))
        for line in lines() if lacks_id or self._outside else ():
            step = self.step(line)
            if lacks_id:
                self._note_id(step, self._own_id(line))
            with suppress(BadLine, RecursionError):
                given = [it.value for it in self.replies(line)] if self._outside else []
                self._outside.difference_update(_letters(step, given))

    def instance(self, line: Pairs) -> str:
        if own := self._own_id(line):
            return own
        trace, _, above, *_ = self.step(line)
        for _ in range(_DEEPEST):
            if not above or (trace, above) in self._ids:
                break
            above = self._parents.get((trace, above), "")
        return self._ids.get((trace, above)) or super().instance(line)

    def answers(self, line: Pairs) -> list[LoggedAnswer]:
        step = self.step(line)
        if self._outside and self._outside.intersection(_letters(step, step.output)):
            raise BadLine(
                "its output may be a letter, and no LLM call of its trace gave that text. Export "
                "only the steps whose output was sent, and set reply_path to it."
            )
        return self.replies(line)

    def _own_id(self, line: Pairs) -> str | None:
        with suppress(BadLine):
            return super().instance(line)
        return None

    def _note_id(self, step: TraceStep, name: str | None) -> None:
        if step.id and not name:
            self._parents[step.trace, step.id] = step.parent
        # The empty step stands for the whole trace.
        for key in {(step.trace, step.id), (step.trace, "")} if name and step.trace else ():
            if (key[1] or not step.is_call) and self._ids.setdefault(key, name) != name:
                self._ids[key] = None


class LangfuseShape(TracedShape):
    """Traces or observations, as the table's export, blob storage or the API gives them."""

    usual_instance, usual_reply = "metadata.instance", "output"
    keeps_lists_as_text = True  # in blob storage

    @staticmethod
    def fits(record: Any) -> bool:
        keys = plain_fields(record).keys()
        own = {"traceid", "projectid", "sessionid", "timestamp", "starttime"}
        return {"id", "output"} <= keys and bool(own & keys) and not {"instance", "reply"} & keys

    def split(self, record: Any) -> Iterator[Any]:
        if self.is_text and isinstance(record, tuple):
            record = tuple((key, _unquoted(cell)) for key, cell in record)
        yield record

    def survey(self, lines: Callable[[], Iterable[Pairs]]) -> None:
        self._has_generations = any(map(_is_generation, lines()))
        super().survey(lines)

    def step(self, line: Pairs) -> TraceStep:
        fields = plain_fields(line)
        is_call = _is_generation(line) or not self._has_generations
        own, trace, parent = (fields.get(key) for key in ("id", "traceid", "parentobservationid"))
        output = None if is_call else fields.get("output")
        return TraceStep(
            str(trace or own or ""), str(own or ""), str(parent or ""), is_call, output
        )

    def replies(self, line: Pairs) -> list[LoggedAnswer]:
        fields = members(line)
        has_failed = fields.get("level") == "ERROR" and not fields.get("output")
        return self.at_reply_path(line) if self.step(line).is_call and not has_failed else []


def plain_fields(value: Any) -> dict[str, Any]:
    """Members under one spelling, since exports write `traceId` or `trace_id`."""
    return {key.replace("_", "").lower(): inner for key, inner in members(value).items()}


def _letters(step: TraceStep, output: Any) -> Iterator[int]:
    """A hash of each text that could be a letter, which is the same throughout a trace."""
    try:
        texts = list(filter(is_like_a_letter, texts_in(output)))
    except RecursionError:
        texts = [step.id]
    return (hash((step.trace, *text.split())) for text in texts)


def _is_generation(line: Pairs) -> bool:
    return str(members(line).get("type")).upper() == "GENERATION"


def _unquoted(cell: Any) -> Any:
    """Langfuse writes text as a JSON string in some exports, quotes and escapes included."""
    return "" if cell == "null" else decoded(cell, '"')


class SpanShape(TracedShape):
    """Each span or log record is a line. Its attributes go with or without `attributes.`."""

    usual_instance, usual_reply = "instance", _OUTPUTS[0]

    def __init__(self, llm: Llm, records: Records, prompts: Collection[Prompt]) -> None:
        super().__init__(llm, records, prompts)
        self._has_own_path = llm.reply_path is not None
        self._lines: Callable[[], Iterable[Pairs]] = list
        self._answered: set[tuple[str, ...]] | None = None

    @staticmethod
    def fits(record: Any) -> bool:
        return bool(plain_fields(record).keys() & _NESTS)

    def split(self, record: Any) -> Iterator[Any]:
        if not self.fits(record):
            is_bad = isinstance(record, BadLine)
            yield record if is_bad else BadLine('it has no "resourceSpans". Export only traces.')
        for outer, (middle, inner) in _NESTS.items():
            for group in map(plain_fields, items(plain_fields(record).get(outer))):
                resource = _attributes(members(group.get("resource")))
                if group.keys() - {"resource", "schemaurl", middle}:
                    yield BadLine("it is not today's OTLP JSON. Export it with a newer collector.")
                for scope in map(plain_fields, items(group.get(middle))):
                    for own in map(members, items(scope.get(inner))):
                        attributes = _attributes(own)
                        own |= {"attributes": attributes, "resource": resource}
                        if inner == "logrecords":
                            own["body"] = _plain(own.get("body"))
                        yield tuple((dict(resource) | own | dict(attributes)).items())

    def survey(self, lines: Callable[[], Iterable[Pairs]]) -> None:
        self._lines, self._answered = lines, set()
        super().survey(lines)
        self._answered = None  # it needs the ids, and is found only if some call has no reply

    def step(self, line: Pairs) -> TraceStep:
        fields, ids = dict(line), plain_fields(line)
        trace, own, parent = (str(ids.get(k) or "") for k in ("traceid", "spanid", "parentspanid"))
        if "body" in fields:  # a log record lies within the span that it names
            is_call = bool(_outputs(fields))
            is_known = is_call or _event(fields).startswith("gen_ai.")
            return TraceStep(trace, "", own, is_call, None if is_known else fields["body"])
        if kind := next(filter(None, map(fields.get, _KINDS)), None):
            is_call = not _NO_WRITING.search(str(kind))
        else:
            is_call = any(key in fields for key in _OF_A_CALL) or bool(_outputs(fields))
        is_read = is_call or self._has_own_path
        output = None if is_read else [fields.get(key) for key in _OTHER_OUTPUTS]
        return TraceStep(trace, own, parent, is_call, output)

    def replies(self, line: Pairs) -> list[LoggedAnswer]:
        fields, step = dict(line), self.step(line)
        if self._has_own_path and self.found(line, self.reply_path) is not None:
            return self.at_reply_path(line)
        outputs = _outputs(fields)
        answers = [it for output in outputs for it in answers_in(output, self.is_prose, (line,))]
        if outputs and not (self._has_own_path and answers):
            return answers
        has_failed = members(fields.get("status")).get("code") in _FAILED or "error.type" in fields
        if (answers or (step.is_call and not has_failed)) and not self._is_answered(line):
            raise BadLine(
                f'its span is an LLM call with no reply at "{self.reply_path}". Have the '
                "instrumentation record the content of messages, export its log records too, or "
                "set reply_path."
            )
        return []

    def _is_answered(self, call: Pairs) -> bool:
        """Whether a log record holds this call's reply, or another span its applicant's letter."""
        if self._answered is None:
            self._answered = set()
            for line in self._lines():
                step = self.step(line)
                with suppress(BadLine):
                    if not self._has_own_path and step.is_call and not step.id:
                        self._answered.add((step.trace, "span", step.parent))
                    elif not step.is_call and self.found(line, self.reply_path):
                        self._answered.add((step.trace, "id", self.instance(line)))
        step = self.step(call)
        with suppress(BadLine):
            return bool(step.trace) and (
                (step.trace, "span", step.id or None) in self._answered
                or (step.trace, "id", self.instance(call)) in self._answered
            )
        return False


def _outputs(span: dict[str, Any]) -> list[Any]:
    """From its attributes or, as older versions of the conventions have it, its events."""
    events = [members(event) for event in items(span.get("events"))]
    for holder in (span, *(dict(_attributes(event)) for event in events)):
        if found := [holder[key] for key in _OUTPUTS if key in holder][:1] or _flattened(holder):
            return found
    if span.get(_KINDS[0]) == "LLM" and "output.value" in span:
        return [span["output.value"]]
    choices = [dict(_attributes(event)) for event in events if _event(event) == "gen_ai.choice"]
    if _event(span) == "gen_ai.choice":
        choices.append(members(decoded(span.get("body"))))
    return [
        tuple(({"index": 0} | choice).items())
        if "message" in choice
        else choice["gen_ai.event.content"]
        for choice in choices
        if "message" in choice or "gen_ai.event.content" in choice
    ]


def _flattened(span: dict[str, Any]) -> list[Pairs]:
    """The messages of a span that has an attribute for each of their texts and tool calls."""
    parts: dict[str, list[Pairs]] = {}
    for key, value in span.items():
        if found := _FLATTENED.fullmatch(key):
            kind = span.get(f"{key.rpartition('.')[0]}.type", "text")
            name = "text" if key.endswith(("content", "text")) else "arguments"
            parts.setdefault(found[1], []).append((("type", kind), (name, value)))
    return [(("role", "assistant"), ("parts", each)) for each in parts.values()]


def _event(fields: dict[str, Any]) -> str:
    names = ("eventName", "event_name", "event.name", "name")
    return str(next(filter(None, map(fields.get, names)), ""))


def _attributes(holder: dict[str, Any], key: str = "attributes") -> Pairs:
    pairs = map(members, items(holder.get(key)))
    return tuple((str(pair.get("key")), _plain(pair.get("value"))) for pair in pairs)


def _plain(value: Any) -> Any:
    """An AnyValue, which is an object with one member that names its type."""
    for kind, inner in plain_fields(value).items():
        if kind == "arrayvalue":
            return [_plain(item) for item in items(members(inner).get("values"))]
        return _attributes(members(inner), "values") if kind == "kvlistvalue" else inner
    return None
