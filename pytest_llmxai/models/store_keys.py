"""Store keys. They cover contents, settings and versions, and no name, path or time."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import distributions, entry_points
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pytest_llmxai.data.input_files import (
    InputFile,
    data_settings,
    needs_every_reason,
    score_columns,
    sources,
)
from pytest_llmxai.models import ENTRY_POINTS
from pytest_llmxai.models.model_keys import logged_path
from pytest_llmxai.study.spec import Study, group_column

LIBRARIES = (
    "catboost",
    "interpret-core",
    "lightgbm",
    "numpy",
    "optbinning",
    "pandas",
    "pyarrow",
    "python-calamine",
    "scikit-learn",
    "scipy",
    "shap",
    "skops",
    "statsmodels",
    "xgboost",
    "xgboost-cpu",
)


class ModelKey(NamedTuple):
    """All that a portfolio depends on, but for the code files that it lists itself."""

    key: str
    hashes: dict[str, str]  # SHA-256 by the file's role


def model_key(
    study: Study, model: str, digest: Callable[[InputFile], str] = InputFile.sha256
) -> ModelKey:
    """Pass a cached `digest` to hash a file once for all of a study's models."""
    hashes = {role: digest(source) for role, source in sources(study, model).items()}
    files = dict.fromkeys(("path", "attributions", "points", "background"))
    spec = replace(study.models[model], gated=True, **files)
    segments = [gate.segment for gate in study.gates if gate.segment]
    grouping = sorted({group_column(gate.by) for gate in study.gates if gate.by})
    data = replace(data_settings(study), path=None, dictionary=None), score_columns(study)
    needs = segments, grouping, study.policy_columns, needs_every_reason(study)
    others = _other_families() if study.models[model].path else []
    beside: list[object] = [(it.applies, it.limit_columns) for it in study.models.values()]
    beside += [(it.action, it.bureau) for it in study.prompts.values()]
    for llm in study.llms.values() if logged_path(spec) else ():
        if llm.replies and (log := study.locate(llm.replies)).exists():
            beside += [llm, digest(InputFile(log, llm.replies)), model, study.prompts]
    return ModelKey(_key("model", data, hashes, spec, needs, others, beside), hashes)


def library_versions(names: Iterable[str] = LIBRARIES) -> dict[str, str]:
    """The version of each that is installed. By default, of those that can change a reference."""
    return {name: version for name in sorted(names) if (version := _version(name))}


@cache
def _version(name: str) -> str | None:
    return next((found.version for found in distributions(name=name)), None)


def tuning_key(kind: str, params: object, *arrays: Any) -> str:
    """`arrays` are the encoded training rows and their outcomes, which are all that tuning sees."""
    contents = [(it.shape, hashlib.sha256(it.ravel()).hexdigest()) for it in arrays]
    return _key("tuning", kind, params, contents)


def _other_families() -> list[tuple[str, str]]:
    found = entry_points(group=ENTRY_POINTS)
    return sorted((it.value, it.dist.version if it.dist else "") for it in found)


def _key(kind: str, *parts: object) -> str:
    whole = (library_versions(), _own_code(), parts)
    return f"{kind}:{hashlib.sha256(msgspec.json.encode(whole, order='sorted')).hexdigest()}"


@cache
def _own_code() -> str:
    package = Path(__file__).parents[1]
    parts = ("models/**/*.py", "data/**/*.py", "logs/*.py", "study/prepared.py", "study/limits.py")
    files = sorted(file for part in parts for file in package.glob(part))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
