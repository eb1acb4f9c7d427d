"""Where what was logged is held: in memory for a run's sample, or on disk."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from pytest_llmxai.data.tables.names import respelled
from pytest_llmxai.evidence.cases import Case, Cell, Lines
from pytest_llmxai.logs.log_reader import Line, LogReader
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Study

Record = TypeVar("Record")


class Spool(Generic[Record]):
    """A list in a file that has no name, so that not even a kill leaves letters behind."""

    def __init__(self, folder: Path, kind: type[Record]) -> None:
        self._folder, self._file = folder, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._ends = array("q", [0])
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._is_at_end = True

    def append(self, record: Record) -> None:
        self.append_packed(msgspec.msgpack.encode(record))

    def append_packed(self, packed: bytes) -> None:
        try:
            if not self._is_at_end:
                self._file.seek(self._ends[-1])
            self._is_at_end = True
            self._file.write(packed)
        except OSError as error:
            raise StudyError(
                f"{self._folder} cannot be written: {error.strerror}. An audit needs about as "
                "much free space there as its log takes unpacked. Free some, or set --store."
            ) from None
        self._ends.append(self._ends[-1] + len(packed))

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, place: int) -> Record:
        self._is_at_end = False
        self._file.seek(self._ends[place])
        return self._decode(self._file.read(self._ends[place + 1] - self._ends[place]))

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))


class Log:
    """One LLM's logged replies by model, prompt and instance. An unreadable line is refused."""

    def __init__(self, study: Study, name: str) -> None:
        self._reader = reader = LogReader(study, name)
        self._repeats = study.llms[name].repeats
        self._lines: dict[tuple[str, str], list[Line]] = {
            key: [] for key in product(study.models, study.prompts)
        }
        size = 0
        for line in reader:
            if line.problem:
                raise StudyError(f"{reader.place(line.number)}: {line.problem}")
            if (size := size + len(line.text) + 100) > limits.LOG_BYTES:
                raise StudyError(
                    f"{reader.where} is over the limit of {limits.LOG_BYTES:,} bytes of replies. "
                    "Check it with `llmxai audit`, which has no limit."
                )
            for key in product(line.models, line.prompts):
                self._lines[key].append(line._replace(record=()))
        for key in self._lines:
            if not self._by_instance(*key, {}):
                raise reader.no_replies(*key)
        self.hash = reader.hash

    def instances(self, model: str, prompt: str) -> set[str]:
        return set(self._by_instance(model, prompt, {}))

    def fill(self, cell: Cell, cases: Iterable[Case], kinds: Mapping[str, str]) -> Lines:
        """Give the cases their replies, and count the lines.

        `kinds` says what became of each logged instance, by the data's spelling of its id.
        """
        spelling = respelled(self.instances(cell.model, cell.prompt), kinds)
        by_instance = self._by_instance(cell.model, cell.prompt, spelling)
        for case in (case for case in cases if not case.skip):
            lines = by_instance[case.instance]
            if case.repeat >= len(lines):
                raise StudyError(
                    f"{self._reader.place(lines[0].number)}: its instance has {len(lines)} of its "
                    f"{self._repeats} repeats. Log the others, or lower repeats."
                )
            line = lines[case.repeat]
            case.reply, case.finish, case.line = line.text, line.finish, line.number
            case.question = line.question
        counts = Lines()
        for line in self._lines[cell.model, cell.prompt]:
            kind = "no_reply" if line.instance is None else kinds[spelling[line.instance]]
            if kind != "elsewhere" or len(line.models) == 1:  # or another model counts it
                counts.count(kind.replace("elsewhere", "unknown_applicant"), [line.number])
        return counts

    def _by_instance(
        self, model: str, prompt: str, spelling: Mapping[str, str]
    ) -> Mapping[str, Sequence[Line]]:
        found: dict[str, list[Line]] = {}
        for line in self._lines[model, prompt]:
            if line.instance is None:
                continue
            lines = found.setdefault(spelling.get(line.instance, line.instance), [])
            if len(lines) >= self._repeats and line.text != lines[self._repeats - 1].text:
                raise StudyError(
                    f"{self._reader.place(line.number)}: line {lines[self._repeats - 1].number} "
                    'has another reply for this instance. Tell them apart with "model", "prompt" '
                    'or "llm", set repeats, or check every line with `llmxai audit`.'
                )
            lines.append(line)
        return found
