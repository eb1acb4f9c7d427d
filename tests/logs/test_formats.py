"""A log as it was exported gives the clean log's replies, or says which line it cannot read."""

import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_llmxai.data.tables.names import respelled
from pytest_llmxai.study.errors import StudyError

REPLIES = [(f"{n:04}", f'Décision,\n1. Debt; "high" | {n}\n2. Income') for n in range(1, 7)]
RECORDS = [{"instance": name, "reply": text} for name, text in REPLIES]
FRAME = pd.DataFrame(RECORDS)


def replies(lines):
    assert [line.problem for line in lines if line.problem] == []
    return [(line.instance, line.text) for line in lines if line.instance]


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def binary(write, **options):
    file = io.BytesIO()
    write(file, index=False, **options)
    return file.getvalue()


def table(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


EXPORTS = {
    "json lines": lambda: jsonl(RECORDS).encode(),
    "joined files": lambda: f"\ufeff{jsonl(RECORDS[:2])}\r\n\ufeff{jsonl(RECORDS[2:])}".encode(),
    "a list": lambda: json.dumps(RECORDS).encode(),
    "an indented list": lambda: json.dumps(RECORDS, indent=2).encode(),
    "indented objects": lambda: "\n".join(json.dumps(it, indent=1) for it in RECORDS).encode(),
    "csv": lambda: table().encode(),
    "semicolons": lambda: ("\ufeffsep=;\r\n" + table(sep=";", lineterminator="\r\n")).encode(),
    "tabs": lambda: table(sep="\t", quoting=csv.QUOTE_ALL).encode(),
    "title and footer": lambda: (
        f"Letters of May\n\n{table()}\n,\nTotal,6\n(6 rows affected)".encode()
    ),
    "header again": lambda: (table(FRAME[:3]) + table(FRAME[3:])).encode(),
    "cased header": lambda: table(FRAME.rename(columns=lambda name: f" {name.title()}")).encode(),
    "protected ids": lambda: table(FRAME.assign(instance='="' + FRAME.instance + '"')).encode(),
    "parquet": lambda: binary(FRAME.to_parquet),
    "xlsx": lambda: binary(FRAME.to_excel, startrow=2, startcol=1),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_gives_the_clean_logs_replies(lines_of, form, pack):
    assert replies(lines_of(pack(EXPORTS[form]()))) == REPLIES


def test_paths_lead_into_objects_lists_json_cells_and_parquet_structs(lines_of, tmp_path):
    paths = {"instance_path": "meta.app.id", "reply_path": "out.0.text"}
    nested = [
        {"meta": {"app.id": name}, "out": [{"text": text}], "model": "gpt-x", "prompt": "Write."}
        for name, text in REPLIES
    ]
    assert replies(lines_of(jsonl(nested), **paths)) == REPLIES
    assert replies(lines_of(table(pd.DataFrame(nested).map(json.dumps)), **paths)) == REPLIES
    columns = pa.Table.from_pylist(nested)
    as_map = pa.array(
        [[("app.id", name)] for name, _ in REPLIES], pa.map_(pa.string(), pa.string())
    )
    for each in (columns, columns.set_column(0, "meta", as_map)):
        pyarrow.parquet.write_table(each, tmp_path / "log")
        assert replies(lines_of(**paths)) == REPLIES


def test_a_star_gathers_names_or_the_parts_of_a_letter(lines_of):
    log = jsonl(
        [{"instance": 1, "out": [{"it": "High debt"}]}, {"instance": 2, "out": [{"it": "a"}] * 2}]
    )
    ranked = replies(lines_of(log, mode="reasons", reply_path="out.*.it"))
    assert [json.loads(text)["ranking"] for _, text in ranked] == [["High debt"], ["a", "a"]]
    assert replies(lines_of(log, reply_path="out.*.it")) == [("1", "High debt"), ("2", "a\n\na")]


@pytest.mark.parametrize(
    ("content", "path"),
    [
        ("instance,Reason 2,Reason 1,Reason 10,note\n1,b,a,c,x\n2,,a,NULL,x\n3,,,,x", "reason_*"),
        ("instance,reasons\n1,a; b |c\n2,a\n3,", "reasons.*"),
    ],
)
def test_reason_codes_are_read_from_columns_or_from_one_cell(lines_of, content, path):
    lines = replies(lines_of(content, mode="reasons", reply_path=path))
    assert [json.loads(text)["ranking"] for _, text in lines] == [["a", "b", "c"], ["a"], []]


def test_a_list_in_a_cell_is_a_ranking_as_it_is_in_json_lines(lines_of):
    in_json = lines_of(jsonl([{"instance": 1, "reply": ["a", "b"]}]), mode="reasons")
    in_table = lines_of('instance,reply\n1,"[""a"", ""b""]"', mode="reasons")
    assert replies(in_table) == replies(in_json) == [("1", '{"ranking": ["a", "b"]}')]
    by_pandas = table(pd.DataFrame([{"meta": {"id": 1}, "reply": ["a", "b"]}]))
    assert replies(lines_of(by_pandas, mode="reasons", instance_path="meta.id")) == replies(in_json)


@pytest.mark.parametrize(
    ("content", "number", "words"),
    [
        (b'{"instance": 1, "reply": "a"}\n{"instance": 2, "rep\n', 2, "not JSON"),
        (b'ance": 2}\n{"instance": 1, "reply": "a"}\n', 1, "not JSON"),
        (b'{"instance": 2, "reply": "\xe9"}\n{"instance": 1, "reply": "a"}', 1, "not UTF-8"),
        (b'{"instance": 1, "reply": "a"}\n[1]', 2, "no object"),
        (b'{"instance": 1, "reply": "a"}\n{"instance": 2}', 2, "reply_path"),
        (b'[\n{"instance": 1, "reply": "a"},\n{"instance": 2, "re', 3, "cut short"),
        (b'[\n{"instance": 1, "reply": "a"}', 2, "cut short"),
        (b"instance,reply\n2,b,c\n1,a\n", 2, "3 cells"),
        (b"instance,reply\n2,\xe9\n1,a\n", 2, "not utf-8"),
        (b'instance,reply\n1,a\n2,"b\n3,"c"\n', 3, "quote is not closed"),
        (b'instance,reply\n1,a\n2,"cut sh', 3, "quote is not closed"),
        (b"instance,reply\n1,a\n,We declined you today\n", 3, "must be an id"),
        (b"instance,reply\n1,a\n1.23E+15,b\n", 3, "scientific notation"),
    ],
)
def test_a_bad_line_is_named_and_the_others_are_read(lines_of, content, number, words):
    lines = lines_of(content)
    [bad] = [line for line in lines if line.problem]
    assert (bad.number, words in bad.problem) == (number, True), bad
    assert [(line.instance, line.text) for line in lines if line != bad] == [("1", "a")]


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        (gzip.compress(jsonl(RECORDS).encode())[:-20], "log", "cut short"),
        (jsonl(RECORDS).encode("utf-16"), "log.jsonl", "not UTF-8"),
        (table().encode("utf-16"), "log", "not utf-8"),
        (None, "absent.jsonl", "cannot be read"),
    ],
    ids=range(4),
)
def test_a_file_that_cannot_be_read_is_refused(lines_of, content, name, words):
    with pytest.raises(StudyError, match=words):
        lines_of(content, name)


def test_a_folder_of_letters_is_a_log(lines_of, tmp_path):
    (tmp_path / "log" / "may").mkdir(parents=True)
    for name, text in REPLIES:
        (tmp_path / "log" / "may" / f"{name}.txt").write_text(text, "utf-8-sig", newline="\r\n")
    (tmp_path / "log" / ".DS_Store").write_bytes(b"\0")
    assert replies(lines_of()) == REPLIES
    (tmp_path / "log" / "0007.rtf").write_text("{}")
    [problem] = [line.problem for line in lines_of() if line.problem]
    assert "no text, HTML" in problem and "0007" not in problem


def test_ids_match_as_spreadsheets_save_them_unless_two_fit():
    ids = ["00123", "1234567", "07", "007", "A1"]
    logged = ["123", "123.0", "'00123", "1,234,567", "07", "7", "a1", "1234"]
    assert respelled(logged, ids) == {
        **dict.fromkeys(logged[:3], "00123"),
        "1,234,567": "1234567",
        "07": "07",
    }


def test_no_content_raises_anything_but_a_clear_error(lines_of):
    pieces = ['{"instance":', '"reply":', '"resourceSpans":', "instance,reply", '{"id":1,"output":']
    pieces += [*'{}[]",\n\r1 \0', "null", "NaN", '"traceId":', "\\ud800", "é"]

    @settings(derandomize=True, max_examples=150, deadline=None, database=None)
    @given(st.lists(st.sampled_from(pieces), max_size=25))
    def read(parts):
        try:
            lines = lines_of("".join(parts))
        except StudyError as error:
            assert "llms.log.replies" in str(error)
        else:
            assert not any(line.problem and line.instance for line in lines)

    read()
