"""The process that reads the data, fits or loads the models, and draws and stores the samples."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from pytest_llmxai.child import Parent, serve
from pytest_llmxai.engine.samples import PrepareRequest, code_hash
from pytest_llmxai.store.database import Store
from pytest_llmxai.study.prepared import Instance, Progress

_SMALL_BYTES = 20 << 20  # below this, pools of memory and threads cost more than they save


def prepare(order: PrepareRequest, progress: Progress) -> None:
    # Imported late, since numpy and pyarrow read their settings as they load.
    from pytest_llmxai.engine.drawing import draw_sample, open_any

    study, dataset = order.study, None
    with closing(Store(Path(order.store))) as store:
        for model in dict.fromkeys(draw.model for draw in order.draws.values()):
            portfolio = open_any(study, model, store, progress, dataset)
            dataset = portfolio.dataset
            for key, draw in order.draws.items():
                if draw.model == model:
                    sample = draw_sample(
                        study, portfolio, draw, partial(_keep, store, key, itertools.count())
                    )
                    sample.code = {path: code_hash(study, path) for path in portfolio.code_files}
                    store.put(key, msgspec.msgpack.encode(sample))


def _keep(store: Store, key: str, numbers: Iterator[int], block: list[Instance]) -> None:
    store.put(f"{key}:{next(numbers)}", msgspec.msgpack.encode(block))


def _serve(order: PrepareRequest, parent: Parent) -> None:
    parent.listen()
    data = order.study.data.path
    if data and order.study.locate(data).stat().st_size < _SMALL_BYTES:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    prepare(order, parent.progress)


if __name__ == "__main__":
    serve(_serve, PrepareRequest)
