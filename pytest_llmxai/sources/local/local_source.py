"""An LLM that runs on this machine."""

from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec

from pytest_llmxai.evidence.replies import Message, Reply
from pytest_llmxai.sources import chat
from pytest_llmxai.sources.local import QUANTISATION, RECIPE
from pytest_llmxai.sources.route import as_sent, check_param_names, check_param_values
from pytest_llmxai.sources.source import Request, Source
from pytest_llmxai.study.errors import StudyError, install_extra
from pytest_llmxai.study.prepared import Progress
from pytest_llmxai.study.spec import LOCAL_PREFIX, Llm, Study

_DEFAULTS = {"temperature": 0, "max_tokens": 1024}
_EXTRA = ("gguf", "huggingface_hub", "tokenizers", "xllamacpp")
_LEAST_TIMEOUT = 900.0  # a busy machine is slow, not down
_PROSE_CHARACTERS = 8_000  # room in a judge's context for prose that is not written yet


class Local(Source):
    """`model = "local/OWNER/NAME"`: a Hugging Face repository, served by llama.cpp."""

    keys = ("model", "params", "structured", "rpm", "tpm")
    leaves_machine = counts_calls = ages = False
    enforces_schema = shares_cores = True
    destination = "nothing leaves this machine"

    def __init__(self, llm: Llm, study: Study, where: str) -> None:
        super().__init__(llm, study, where)
        self.is_kept, self.timeout = True, max(llm.timeout, _LEAST_TIMEOUT)
        self._repo = str(llm.model).removeprefix(LOCAL_PREFIX)
        self._servers = ExitStack()

    def identity(self) -> object:
        """It is the same on a machine that has only the store."""
        name, _, revision = self._repo.partition("@")
        weights = {"repo": name, "revision": revision or None, "quantisation": QUANTISATION}
        return [weights | {"recipe": RECIPE}, _DEFAULTS | self.llm.params]

    def check(self) -> None:
        if missing := [module for module in _EXTRA if find_spec(module) is None]:
            raise StudyError(
                f"{self.where} is a local LLM, which needs {', '.join(missing)}. "
                f"{install_extra('local')}"
            )
        check_param_values(self.llm, self.where)
        check_param_names(self.llm, self.where, is_open=True)

    def start(self, requests: Sequence[Request], progress: Progress) -> None:
        from pytest_llmxai.sources.local.server import serve

        self._params = as_sent({"model": "local"} | _DEFAULTS | self.llm.params)
        most = self._params["max_tokens"] = chat.max_tokens(self._params)
        self._params.pop("max_completion_tokens", None)
        longest = max((len(each.text) for each in requests), default=_PROSE_CHARACTERS)
        judges = [self.study.llms[each.judge] for each in self.study.prompts.values() if each.judge]
        longest += _PROSE_CHARACTERS * (self.llm in judges)
        self._pool = self._servers.enter_context(serve(self._repo, longest, most, progress))
        self._servers.callback(delattr, self, "_pool")

    async def ask(self, request: Request) -> Reply:
        return await self._pool.complete(chat.request_body(self._params, request))

    async def close(self) -> None:
        if hasattr(self, "_pool"):
            await self._pool.http.close()
        self._servers.close()

    @property
    def calls_at_once(self) -> int:
        from joblib import cpu_count

        workers = len(self._pool.workers) if hasattr(self, "_pool") else cpu_count()
        return min(workers, self.llm.concurrency)

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return 0.0

    def count_tokens(self, messages: Sequence[Message]) -> int:
        self.check()
        from pytest_llmxai.sources.local.hub import token_counter

        return token_counter(self._repo)(messages)
