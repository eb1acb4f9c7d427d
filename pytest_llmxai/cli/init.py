"""Write a commented study for a log of letters, or for a table of loans and its model."""

import argparse
import csv
import io
import json
import os
import re
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from pytest_llmxai.data.input_files import checked_source
from pytest_llmxai.study import SUFFIX
from pytest_llmxai.study.errors import StudyError, install_extra
from pytest_llmxai.study.spec import Data, Model, ReferenceMethod
from pytest_llmxai.study.text import count, one_line

if TYPE_CHECKING:
    from pytest_llmxai.cli.init_data import Survey

SAMPLE_SIZE = 20
_MODEL_OPTIONS = ("threshold", "cutoff", "bad_class", "reference", "background", "features")
_DICTIONARY = re.compile(r"(?i)(?![.~]).*(?:dictionary|reason.?codes).*\.(?:csv|tsv|xlsx?)")
_LOCAL_EXTRA = ("gguf", "huggingface_hub", "xllamacpp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", type=Path, help="a JSON Lines, CSV, TSV, Parquet or Excel file")
    add("--dictionary", metavar="FILE", type=Path, help="the wording of each reason")
    add("--target", metavar="COLUMN", help="the column with each loan's outcome")
    for name, meaning in (("--bad", "default"), ("--good", "repaid")):
        add(name, metavar="VALUE", nargs="+", action="extend", help=f"outcomes that mean {meaning}")
    add("--id", metavar="COLUMN", help="the id column, if it is not found")
    add("--sheet", metavar="NAME", help="the sheet of a workbook of loans")
    add("--encoding", default="utf-8", help="the encoding of a text file (default: utf-8)")
    add("--decimal", metavar="MARK", choices=(".", ","), help='the decimal mark, "." or ","')
    own = parser.add_argument_group(
        "your own model, in place of one that is fitted here"
    ).add_argument
    own("--model", metavar="FILE", type=Path, help="a model, points table or file of attributions")
    own("--threshold", metavar="P", type=float, help="the probability from which you decline")
    own("--cutoff", metavar="POINTS", type=float, help="the score below which you decline")
    own("--bad-class", metavar="CLASS", help="its class for default, if that is not 1")
    own("--reference", choices=get_args(ReferenceMethod), help="whom an applicant is compared with")
    own("--background", metavar="FILE", help="all applicants, if DATA holds only declines")
    own("--features", metavar="COLUMN", nargs="+", help="its inputs in order, if it has no names")
    add("--out", metavar="FILE", type=Path, help=f"the file to write (default: NAME{SUFFIX})")


def run_init(args: argparse.Namespace) -> int:
    stem = re.sub(r"[^\w-]+", "_", args.data.name.lstrip(".").partition(".")[0])
    out: Path = args.out or Path(stem + SUFFIX)
    if not out.name.endswith(SUFFIX):
        raise StudyError(f"pytest would not collect {out}. End the name with {SUFFIX}.")
    if os.path.lexists(out):
        raise StudyError(f"{out} exists already. Remove it, or name another file with --out.")
    for name in (name for name in _MODEL_OPTIONS if getattr(args, name) is not None):
        if args.model is None:
            raise StudyError(
                f"{_option(name)} describes your own model. Name its file with --model."
            )
    lines = _for_loans(args, out) if args.model or args.target else _for_log(args, out)
    print("\n".join(one_line(line, 600) for line in lines))
    return 0


def _for_log(args: argparse.Namespace, out: Path) -> list[str]:
    from pytest_llmxai.cli.init_log import names_to_word, propose
    from pytest_llmxai.data.dictionary import DictionaryFile
    from pytest_llmxai.logs.log_records import open_records

    records = open_records(checked_source(args.data, str(args.data), "DATA"), args.encoding, ())
    found = propose(records) | ({"id": [args.id]} if args.id else {})
    paths = {role: each[0] for role, each in found.items() if each}
    if "contributions" in paths:
        paths.pop("reasons", None)
    if "factors" not in paths:  # a score alone may be only an input of the model
        paths.pop("score", None)
    has_truth = paths.keys() & {"reasons", "contributions"}
    if lacks := [it for it in ("letter", "id") if it not in paths] + ["reasons"] * (not has_truth):
        raise StudyError(
            f'{args.data} has no field named like "{lacks[0]}". If it is a log of letters, rename '
            "that field. For loans, name the outcomes with --target, or your model with --model."
        )
    beside = sorted(it for it in args.data.parent.iterdir() if _DICTIONARY.fullmatch(it.name))
    if beside[1:] and not args.dictionary:
        raise StudyError(f"{beside[0]} or {beside[1]} may be the dictionary. Add --dictionary.")
    lines = [f"- {role}: {', or else '.join(dict.fromkeys(found[role]))}" for role in paths]
    if dictionary := args.dictionary or next(iter(beside), None):
        DictionaryFile(checked_source(dictionary, str(dictionary), "--dictionary"), args.encoding)
        lines.append(f"- dictionary: {dictionary}")
    else:
        rows = [(name, name, "") for name in names_to_word(records, paths)]
        csv.writer(text := io.StringIO()).writerows([("feature", "reason", "statement"), *rows])
        _create(dictionary := out.with_name("dictionary.csv"), text.getvalue(), args.encoding)
        lines.append(f"Wrote {dictionary}. Fill in each statement as your letters word it.")
    _write(out, "init_log", args, paths=paths, dictionary=dictionary)
    return [f"Wrote {out}. Check these:", *lines, f"Next: llmxai audit {shlex.quote(str(out))}"]


def _for_loans(args: argparse.Namespace, out: Path) -> list[str]:
    from pytest_llmxai.gates.sizing import sample_to_show

    found = _survey(args)
    top = min(4, found.features - 1)
    # Halfway between a random ranking's overlap and a perfect one, rounded up.
    bar = -(-50 * (top + found.features) // found.features) / 100
    wanted = max(SAMPLE_SIZE, sample_to_show({1: 1}, bar + 0.01, 0.95) or 0)
    _write(out, "init", args, found=found, wanted=wanted, top=top, bar=bar)
    lines = [f"Wrote {out}: {count(found.rows, 'row')}, {count(found.features, 'feature')}."]
    if found.data.target:
        lines.append(
            f"Default is {found.data.target} = {' or '.join(map(str, found.data.bad))} "
            f"({found.bad_rows / found.rows:.1%} of rows). If that is wrong, change data.bad."
        )
    lines += [f'Dropped "{name}", which {why}.' for name, why in found.dropped.items()]
    lines += found.remarks or ["Check that each remaining column is known when a loan is decided."]
    if not all(map(find_spec, _LOCAL_EXTRA)):
        lines.append(f"Its local LLM needs the `local` extra. {install_extra('local')}")
    return [*lines, f"Next: pytest {out}"]


def _survey(args: argparse.Namespace) -> "Survey":
    from pytest_llmxai.cli.init_data import survey

    if args.threshold is not None and not 0 < args.threshold < 1:
        raise StudyError("--threshold is a probability, between 0 and 1. For points, use --cutoff.")
    given = Data(
        target=args.target,
        bad=tuple(args.bad or ()),
        good=tuple(args.good or ()),
        id=args.id,
        sheet=args.sheet,
        encoding=args.encoding,
        decimal=args.decimal,
        features=args.features and tuple(args.features),
    )
    try:
        source = checked_source(args.data, str(args.data), "DATA")
        if args.model is None:
            return survey(source, given)
        from pytest_llmxai.cli.init_model import survey_model

        model = Model(
            threshold=args.threshold,
            cutoff=args.cutoff,
            bad_class=args.bad_class,
            reference=args.reference or "average",
            background=args.background,
        )
        return survey_model(source, given, args.model, model)
    except StudyError as error:
        # There is no study file yet, so its keys are this command's options.
        keys = "|".join(("bad", "good", "id", "sheet", "encoding", "decimal", *_MODEL_OPTIONS))
        said = re.sub(
            rf"(?:\bdata|\bmodels\.production|--model)\.({keys})\b",
            lambda it: _option(it[1]),
            str(error),
        )
        raise StudyError(re.sub(r"^llmxai init: models\.production\b", "--model", said)) from None


def _option(key: str) -> str:
    return "--" + key.replace("_", "-")


def _write(out: Path, template: str, args: argparse.Namespace, **names: object) -> None:
    from jinja2 import Environment, StrictUndefined

    templates = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    templates.filters |= {"toml": _toml, "one_line": one_line}
    templates.filters["path"] = lambda file: _toml(_path_from(out.parent, Path(file)))
    source = Path(__file__).with_name(f"{template}.toml.j2").read_text("utf-8")
    _create(out, templates.from_string(source).render(names, args=args))


def _create(path: Path, text: str, encoding: str = "utf-8") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding=encoding, errors="replace", newline="") as file:
            file.write(text)
    except OSError as error:
        raise StudyError(f"{path} cannot be written: {error.strerror}. Change --out.") from None


def _path_from(folder: Path, file: Path) -> str:
    """Relative, so that the two can move together, unless it was given in full from elsewhere."""
    if file.is_absolute() and not file.is_relative_to(Path.cwd()):
        return file.as_posix()
    return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()


def _toml(value: object) -> str:
    # A JSON string or array is TOML too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
