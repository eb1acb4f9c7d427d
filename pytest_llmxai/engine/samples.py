"""Each cell's sample. It comes from the store, or is prepared in a process of its own.

That process holds the heavy libraries, so their memory is free again before the calls begin.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pytest_llmxai.data.input_files import InputFile
from pytest_llmxai.models.store_keys import model_key
from pytest_llmxai.report.folder_lock import locked
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Instance, Prepared, Progress
from pytest_llmxai.study.spec import Study

_DRAWING_CODE = "engine/samples.py", "engine/drawing.py", "gates/sequential.py", "study/segments.py"


class SampleRequest(Struct, frozen=True):
    """Which sample of a study is wanted. A log has its own, so it never narrows a live LLM's."""

    model: str
    logged: tuple[str, ...] | None = None  # the instances that a log has replies for
    group_size: int = 0


class DrawnSample(Struct):
    """A prepared sample, with what became of the instances that a log names."""

    prepared: Prepared
    logged: list[str]  # as the data spells them
    ineligible: list[str]  # those of them that the model approves, where declines are drawn
    blocks: int  # the instances are stored apart, in this many blocks
    elsewhere: list[str]  # the logged instances that another model decided
    # A pickle holds only the names of a team's own classes, so their files can go stale too.
    code: dict[str, str] = {}


class PrepareRequest(Struct):
    """The samples that the preparing process is to draw and store."""

    study: Study
    draws: dict[str, SampleRequest]  # by the store's key
    store: str


def code_hash(study: Study, path: str) -> str:
    file = study.locate(path)
    return InputFile(file, path).sha256() if file.is_file() else ""


def load_samples(
    study: Study,
    draws: Iterable[SampleRequest],
    store: Store,
    progress: Progress,
    prepare: Callable[[PrepareRequest, Progress], None],
) -> dict[SampleRequest, DrawnSample]:
    digest = cache(InputFile.sha256)
    models = cache(lambda model: model_key(study, model, digest))
    keys = {draw: _key(study, draw, models(draw.model).key) for draw in dict.fromkeys(draws)}
    found = {draw: _stored(study, store, key) for draw, key in keys.items()}
    if None in found.values():
        with locked(store.folder):  # pytest's workers and other runs may want the same
            missing = {
                key: draw
                for draw, key in keys.items()
                if not (found[draw] or _stored(study, store, key))
            }
            if missing:
                prepare(PrepareRequest(study, missing, str(store.folder)), progress)
    samples = {}
    for draw, key in keys.items():
        sample = found[draw] or _stored(study, store, key)
        if sample is None:
            raise StudyError(f"{study.label}: the code of models.{draw.model} changed. Run again.")
        decode = msgspec.msgpack.Decoder(list[Instance]).decode
        for block in range(sample.blocks):
            packed = store.get(f"{key}:{block}")
            if packed is None:
                raise store.damaged("part of a sample is missing")
            sample.prepared.instances.extend(decode(packed))
        names = {"study": study.name, "model": draw.model, "hashes": models(draw.model).hashes}
        sample.prepared = replace(sample.prepared, card=replace(sample.prepared.card, **names))
        samples[draw] = sample
    return samples


def _key(study: Study, draw: SampleRequest, model: str) -> str:
    groups = [gate.by for gate in study.gates if gate.by]
    shots = max(prompt.shots for prompt in study.prompts.values())
    parts = model, study.sample, draw.logged, draw.group_size, groups, shots
    code = b"".join((Path(__file__).parents[1] / name).read_bytes() for name in _DRAWING_CODE)
    return f"sample:{hashlib.sha256(msgspec.json.encode(parts) + code).hexdigest()}"


def _stored(study: Study, store: Store, key: str) -> DrawnSample | None:
    if (packed := store.get(key)) is None:
        return None
    sample = msgspec.msgpack.decode(packed, type=DrawnSample)
    is_fresh = all(code_hash(study, path) == digest for path, digest in sample.code.items())
    return sample if is_fresh else None
