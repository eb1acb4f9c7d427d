"""One pass over a log, a line at a time, for a run and for an audit alike."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.data.tables.json_records import BadLine
from pytest_llmxai.data.tables.names import folded
from pytest_llmxai.data.tables.rows import cleaned
from pytest_llmxai.evidence.replies import Finish
from pytest_llmxai.logs.documents import Pairs
from pytest_llmxai.logs.log_records import open_records
from pytest_llmxai.logs.shapes import LangfuseShape, Shape, SpanShape
from pytest_llmxai.prompts.answers import as_reply_text, finish_of, without_reasoning
from pytest_llmxai.study.errors import StudyError, suggest
from pytest_llmxai.study.spec import Study
from pytest_llmxai.study.text import one_line

Fields = dict[str, Any]


class Line(NamedTuple):
    """A reply, or a line that has a `problem`, or one with no `instance`, which is no reply."""

    number: int
    models: tuple[str, ...]  # the credit models and prompts that it serves
    prompts: tuple[str, ...]
    instance: str | None = None
    text: str = ""
    finish: Finish = "stop"
    problem: str | None = None
    question: str | None = None  # that it answers
    record: Pairs = ()  # all that was logged with it


class LogReader:
    """The lines of one LLM of a study. It keeps none of them, and can be read again."""

    def __init__(self, study: Study, name: str) -> None:
        llm = study.llms[name]
        assert llm.replies is not None
        self._study, self._name = study, name
        self.where = f"{study.label}: llms.{name}.replies ({llm.replies})"
        paths = (llm.instance_path or "instance", llm.reply_path or "reply", "output")
        expected = [*paths, *(path.partition(".")[0] for path in paths)]
        source = InputFile(study.locate(llm.replies), self.where)
        self._records = open_records(source, study.data.encoding, expected)
        self._sharing = [  # the LLMs whose log is this very file
            other
            for other, it in study.llms.items()
            if it.replies and study.locate(it.replies).resolve() == source.path.resolve()
            if other in study.explainers or other == name
        ]
        self.unit = self._records.unit  # what a line's number counts
        self._columns = {folded(name): name for name in self._records.header}
        first = [record for _, record in islice(self._records, 20)]
        shapes = (SpanShape, LangfuseShape)
        shape = next((each for each in shapes if any(map(each.fits, first))), Shape)
        if (llm.reply_path or "").startswith("resourceSpans"):
            shape = Shape
        self._shape = shape(llm, self._records, study.prompts.values())

    @cached_property
    def hash(self) -> str:
        return self._records.sha256()

    def place(self, number: int) -> str:
        order = " in the order of names" if self.unit == "file" else ""
        return f"{self.where}, {self.unit} {number}{order}"

    def __iter__(self) -> Iterator[Line]:
        """Lines that name another LLM with this log are that one's, and are left out."""
        every = tuple(self._study.models), tuple(self._study.prompts)
        self._shape.survey(self._readable)
        for number, line in self._lines():
            try:
                if isinstance(line, BadLine):
                    raise line
                fields = dict(line)
                llm = self._named(fields, "llm")
                if llm == self._name or llm not in self._sharing:
                    yield from self._replies(number, line, fields, llm)
            except BadLine as error:
                yield Line(number, *every, self._id_in(line), problem=one_line(str(error), 600))
            except RecursionError:
                yield Line(number, *every, problem="it is nested too deeply. Log it as text.")

    def no_replies(self, model: str, prompt: str) -> StudyError:
        return StudyError(
            f'{self.where} has no reply for model "{model}" and prompt "{prompt}". '
            "Add them, or test this file in a study of its own."
        )

    def _id_in(self, line: Pairs | BadLine) -> str | None:
        """Whose line it is that cannot be read, where that can be told."""
        with suppress(BadLine, RecursionError):
            return line.instance if isinstance(line, BadLine) else self._shape.instance(line)
        return None

    def _lines(self) -> Iterator[tuple[int, Pairs | BadLine]]:
        for number, record in self._records:
            for line in self._shape.split(record):
                if not isinstance(line, tuple | BadLine):
                    line = BadLine("it is no object with an id and a reply.")
                yield number, line

    def _readable(self) -> Iterator[Pairs]:
        return (line for _, line in self._lines() if isinstance(line, tuple))

    def _replies(self, number: int, line: Pairs, fields: Fields, llm: str | None) -> list[Line]:
        models = self._served(fields, "model", self._study.models)
        prompts = self._served(fields, "prompt", self._study.prompts)
        if not (answers := self._shape.answers(line)):
            return [Line(number, models, prompts)]
        if llm not in (None, self._name) and self._names_llms:
            raise BadLine(
                '"llm" must be the name of an LLM whose log this is, or be left out. Add that '
                "LLM to the study with the same replies, or correct the name."
            )
        instance = self._shape.instance(line)
        texts = (without_reasoning(as_reply_text(answer.value)) for answer in answers)
        reply = partial(Line, number, models, prompts, instance, record=line)
        return [
            reply(text, finish_of(it.holders), question=it.question)
            for text, it in zip(texts, answers, strict=True)
        ]

    @cached_property
    def _names_llms(self) -> bool:
        """If no line names one of the study's, "llm" is some other name, such as a provider's."""
        return any(self._named(dict(line), "llm") in self._study.llms for line in self._readable())

    def _named(self, fields: Fields, key: str) -> str | None:
        name = fields.get(self._columns.get(key, key))
        return cleaned(name) or None if isinstance(name, str | int) else None

    def _served(self, fields: Fields, key: str, known: Mapping[str, Any]) -> tuple[str, ...]:
        name = self._named(fields, key)
        if name is not None and name in known:
            return (name,)
        if name is None or not self._shape.has_our_keys:
            return tuple(known)
        noun = "credit models" if key == "model" else "prompts"
        raise BadLine(
            f'"{key}" must be the name of one of the study\'s {noun}, or be left out. '
            f"{suggest(one_line(name), known)}"
        )
