import subprocess
import sys

import pandas as pd
import pytest

from pytest_llmxai.data.dictionary import DictionaryFile
from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Dictionary

FRAME = pd.DataFrame(
    [
        ["DTI", "Debt ratio", "Debt", "debt load; obligations;", "Too much debt", "High", ""],
        ["balance", "", "debt", "", "", "", "none; under 1,000;more; none;"],
        ["income", "Yearly  income", "Income", "pay", "", " lower ", ""],
        ["BK", "", "", "", "Bankruptcy", "", ""],
        ["unused", "A column of another model", "Other", "", "", "low", "a; b"],
    ],
    columns=[
        "Feature",
        "Description",
        "Reason code",
        "Aliases",
        "Statement",
        "Adverse",
        "Categories",
    ],
)
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "semicolons": lambda path: path.write_text(
        f"Our wording\n\n{FRAME.to_csv(index=False, sep=';')}"
    ),
    "xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=1),
    "parquet": lambda path: FRAME.to_parquet(path),
}


def load(path):
    return DictionaryFile(InputFile(path, path.name)).about(
        ["dti", "balance", "income"], policy=["BK"]
    )


@pytest.mark.parametrize("form", WRITERS)
def test_a_dictionary_has_aliases_levels_categories_and_one_statement_for_each_reason(
    tmp_path, form
):
    WRITERS[form](path := tmp_path / f"features.{form}")
    assert load(path) == Dictionary(
        features=["dti", "balance", "income"],
        adverse={"dti": "high", "income": "low"},
        categories={"balance": ["none", "under 1,000", "more"]},
        descriptions={"dti": "Debt ratio", "income": "Yearly income"},
        reasons={"dti": "Debt", "balance": "Debt", "income": "Income"},
        aliases={"dti": ["debt load", "obligations"], "income": ["pay"]},
        statements={"dti": "Too much debt", "balance": "Too much debt", "BK": "Bankruptcy"},
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,description\ndti,Debt", 'no "feature" column'),
        ("feature,notes\ndti,Debt", "needs a"),
        ("feature,statement\ndti,One\ndti,Two", "row 3.*another statement"),
        ("feature,adverse\ndti,high\nincome,yes", 'row 3: adverse is "yes". Write high or low'),
        ("feature,adverse\ndti,high\ndti,low", "row 3.*another adverse"),
        ("feature,description\ndti,Debt, in percent", "row 2: it has 3 cells"),
    ],
)
def test_a_wrong_dictionary_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "features.csv").write_text(text)
    with pytest.raises(StudyError, match=words):
        load(tmp_path / "features.csv")


def test_an_exported_csv_file_is_read_without_pandas(tmp_path):
    rows = "".join(f'{n},"${n},200",{n}.5%,RENT\n' for n in range(1, 9))
    (tmp_path / "loans.csv").write_text(f"Loans\nid,amount,rate,home\n{rows}\nTotal,,,\n(8 rows)")
    script = """
import pathlib, sys
from pytest_llmxai.data.columns import read_column
from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.data.tables.table_files import read_table
from pytest_llmxai.study.spec import Data
table = read_table(InputFile(pathlib.Path("loans.csv"), "loans.csv"), Data(), ["id"])
print([read_column(table, name).shown()[-1] for name in table.cells], "pandas" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "[8, 8200, 8.5, 'RENT'] False\n"
