"""One llama.cpp server. It answers with its address once it is ready."""

import threading
from typing import Any

from pytest_llmxai.child import Parent, serve


def _work(settings: dict[str, Any], parent: Parent) -> None:
    import xllamacpp

    parent.listen()
    params = xllamacpp.CommonParams()
    params.model.path = settings["weights"]
    params.model_alias = {settings["name"]}
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [settings["key"]]
    params.n_ctx = settings["context"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # Calls that share a batch change each other's rounding.
    params.n_parallel = 1
    # Flash attention is faster, but rounds by how much of a prompt was cached.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.n_ubatch = 64
    params.cache_ram_mib = 256  # for the beginnings of prompts that take turns
    params.n_gpu_layers = 0
    params.n_threads_http = 2
    params.fit_params = params.warmup = params.ui = params.endpoint_slots = False
    params.verbosity = 1  # errors only
    server = xllamacpp.Server(params)
    parent.send("result", server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    serve(_work, dict[str, Any])
