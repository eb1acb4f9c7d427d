import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from pytest_llmxai.engine.selection import new_run, whole_part
from pytest_llmxai.gates import gate_specs as grid
from pytest_llmxai.loading import open_study
from pytest_llmxai.plugin.collection import case_counts
from pytest_llmxai.study import limits
from pytest_llmxai.study.errors import StudyError

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT / "pytest_llmxai/study/study.schema.json"
STUDY = """
[data]
path = "loans.csv"
target = "bad"

[models.logistic]
kind = "logistic"

[llms.current]
model = "openai/gpt-4-turbo"

[llms.candidate]
model = "openai/gpt-4o"

[prompts.top4]
mode = "translator"

[[gates]]
metric = "overlap@4"
min = 0.9
"""
KEY = "sk-proj-Abc123Def456Ghi789Jkl012"


@pytest.fixture
def load(tmp_path):
    def load(*overrides, text=STUDY, **keys):
        path = tmp_path / "s.llmxai.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        study = open_study(path, overrides, "s.llmxai.toml", **keys)
        grid.gate_specs(study, {})
        return study

    return load


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("data.targt=x", 'data.targt is not a key of a study. Did you mean "target"?'),
        ("llms.current.concurency=2", "llms.current.concurency is not a key of a study. Did you"),
        ("sample.size=many", 'sample.size cannot be "many". Choose from: all. Or give a number'),
        ("sample.size=0", "sample.size has the wrong type or value"),
        ("sample.size=150000", "the study has 300,000 cases, and the limit is 200,000"),
        ("prompts.top4.mode=translater", 'Did you mean "translator"?'),
        ("prompts.top4.top=All", 'prompts.top4.top cannot be "All". Did you mean "all"?'),
        ("prompts.top4.mode=reasons", 'Set sample.strata = "declined"'),
        ("gates.0.by={age=[62, 25]}", "by needs one column with rising edges"),
        ("prompts.top4.table=inverted", "Set directions = true"),
        ("prompts.top4.schema=x.json", "needs both schema and ranking_path"),
        ("models.logistic.path=m.joblib", "exactly one of kind, path, points, attributions"),
        ('models.m={path="m.joblib"}', "models.m.threshold is missing"),
        ('llms.chance={model="x"}', '"chance" cannot be a name in llms'),
        ('llms."a[1]"={model="x"}', '"a[1]" cannot be a name in llms'),
        ('llms.own={callable="explain"}', 'Write it as "package.module:name"'),
        ('llms.own={replies="r.jsonl", batch=true}', "batch has no meaning for a logged"),
        ("llms.current.api_base=localhost:8000", "api_base is not an address"),
        ("llms.current.params={seed=nan}", "Use a finite number"),
        ("llms.current.price={input=1}", "llms.current.price.output is missing"),
        ("llms.candiate.model=x", 'there is no llms.candiate. Did you mean "candidate"?'),
        ("gates[1].min=0.5", "there is no entry 1"),
        ('gates[0].llms=["curent"]', 'gates[0].llms names "curent", which nothing defines. Did'),
        ("gates[0].llms=[]", "gates[0] selects no cell"),
        ("gates[0].metric=overlap@10", "Use overlap@4, or raise the prompt's top"),
        ("gates[0].metric=Overlap@4", 'Did you mean "overlap@4"?'),
        ("gates[0].metric=sign@4", "Set directions = true"),
        ("gates[0].min=95", "gates[0].min is 95, but overlap@4 runs from 0 to 1"),
        ("gates[0].baseline=current", "needs either min, or a baseline"),
        ("gates[0].margin=0.05", "margin needs a baseline"),
        ("gates[0].confidence=0.05", "Did you mean 0.95?"),
        ('gates=[{metric="validity", baseline="current", llms=["current"]}]', "its own candidate"),
        ('gates=[{metric="validity", baseline="current", margin=5}]', "margin is 5"),
        ("llms.current.temperature=0", "Put it in params = { temperature = ... }"),
        ("data.threshold=0.2", '"threshold" belongs under [models.NAME]'),
        ("gates[0].threshold=0.2", 'Did you mean "min"?'),
        ("prompts.top4={top=4}", "mode is missing. Set it to one of: translator, autonomous"),
        ("prompts.top4.template=Rank {{ features }}", "template is the name of a file"),
        ("size", "takes KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_place(load, override, words):
    with pytest.raises(StudyError) as caught:
        load(override)
    assert str(caught.value).startswith("s.llmxai.toml: ")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "override",
    [
        f"llms.current.api_key={KEY}",
        f"llms.current.api_key_env={KEY}",
        "llms.current.api_key_env=AIzaSyA1b2C3d4E5f6G7h8I9j0KlMnOp",
        f"llms.current.params.api_key={KEY}",
        f'llms.current.params.extra_headers={{Authorization="Bearer {KEY}"}}',
        f'llms.current.params.extra_headers={{X-Gateway="{KEY}"}}',
        f"llms.current.params.aws_secret_access_key={KEY[3:]}",
        f"llms.current.api_base=https://me:{KEY}@gateway.example/v1",
        f"llms.current.api_base=https://gateway.example/v1?key={KEY[3:]}",
    ],
)
def test_a_key_in_the_study_is_refused_and_not_repeated(load, override):
    with pytest.raises(StudyError, match="environment variable") as caught:
        load(override)
    assert override[-16:-4] not in str(caught.value)


def test_ordinary_parameters_are_not_taken_for_keys(load):
    params = '{max_tokens=9, max_completion_tokens=9, prompt_cache_key="a", top_k=3}'
    variable = "AZURE_OPENAI_GPT4O_PRODUCTION_KEY_2"
    llm = load(f"llms.current.params={params}", f"llms.current.api_key_env={variable}").llms
    assert (len(llm["current"].params), llm["current"].api_key_env) == (4, variable)


def test_overrides_take_toml_values_and_leave_text_as_typed(load):
    study = load("sample.size=50", "llms.current.version=2027.10", "gates.0.min=0.5")
    assert (study.sample.size, study.llms["current"].version) == (50, "2027.10")
    assert study.gates[0].min == 0.5


def test_one_value_stands_for_a_list_and_a_whole_number_for_text(load):
    study = load(
        "data.bad=1",
        "data.features=dti",
        "gates.0.llms=current",
        "prompts.top4.gated=false",
        'llms.own={callable="a:b", version=2}',
    )
    assert load("models.logistic.groups.debt=dti").models["logistic"].groups == {"debt": ("dti",)}
    assert (study.data.bad, study.data.features) == ((1,), ("dti",))
    assert (study.gates[0].llms, study.llms["own"].version) == (("current",), "2")


def test_a_path_may_start_from_the_home_folder(load):
    assert load().locate("~/loans.csv") == Path.home() / "loans.csv"


def test_one_study_of_several_passes_over_an_llm_that_it_lacks(load):
    study = load("llms.other.model=x", "sample.size=50", one_of_several=True)
    assert (list(study.llms), study.overrides) == (["current", "candidate"], ("sample.size=50",))


def test_a_study_saved_on_windows_is_the_same_study(load):
    assert load(text=b"\xef\xbb\xbf" + STUDY.replace("\n", "\r\n").encode()) == load()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (STUDY.encode("utf-16"), "Save it as UTF-8"),
        (f"# Crédit{STUDY}".encode("cp1252"), "not UTF-8 at line 1"),
        (STUDY.replace('"bad"', "“bad”"), "curly quotes"),
        (STUDY.replace("[[gates]]", "[gates]"), "Start each with [[gates]]"),
        (STUDY.replace("[models.logistic]", "[models]"), "Start each with [models.NAME]"),
        (STUDY.replace('"bad"', "2027-01-01"), "Put it in quotes"),
        ("", "data is missing"),
        ("x = " + "[" * 5000, "nested"),
        ("#" * (limits.STUDY_BYTES + 1), "over the limit"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_says_why(load, text, words):
    with pytest.raises(StudyError) as caught:
        load(text=text)
    assert words in str(caught.value)


def test_an_upgrade_gate_on_every_llm_leaves_out_its_baseline(load):
    study = load('gates=[{metric="overlap@4", baseline="current", margin=0.05}]')
    assert [gate.llm for gate in grid.gate_specs(study, {})] == ["candidate"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("e*/*.llmxai.toml")), ids=lambda path: path.name)
def test_each_shipped_study_loads_and_fits_the_schema(path):
    jsonschema.validate(tomllib.loads(path.read_text()), json.loads(SCHEMA.read_text()))
    assert grid.gate_specs(open_study(path), {})


def test_the_papers_study_has_6000_cases():
    study, run = open_study(ROOT / "examples" / "paper.llmxai.toml"), new_run("reuse", None)
    assert sum(case_counts(whole_part(study, [], run), ROOT).values()) == 6000
