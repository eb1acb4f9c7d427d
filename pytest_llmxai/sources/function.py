"""A team's own Python function, and the code and files whose change outdates its replies."""

import ast
import hashlib
import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property, reduce
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from pytest_llmxai.evidence.replies import Reply
from pytest_llmxai.prompts.answers import as_reply_text
from pytest_llmxai.sources.source import CallError, Request, Source, is_library
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.spec import Llm
from pytest_llmxai.study.text import one_line

_folders: list[str] = []  # of the studies whose callables this process has loaded
_IMPORT_CALL = re.compile(rb"""(?:import_module|__import__)\(\s*["']([\w.]+)["']""")


_watching: ContextVar["ReadFiles | None"] = ContextVar("watching", default=None)


class Code:
    """The hash of some modules, and of the project's modules that they import.

    Imports are read from the source, so those inside functions count. The first module's package
    counts even where it is installed, as CI often has it.
    """

    def __init__(self, *modules: str) -> None:
        package = modules[0].partition(".")[0]
        digests: dict[str, str] = {}
        self._late: dict[str, str] = {}  # the files of modules that a call may import
        waiting, seen = [(name, False) for name in modules], set()
        while waiting:
            if (found := waiting.pop()) in seen or not found[0]:
                continue
            seen.add(found)
            name, is_late = found
            waiting.append((name.rpartition(".")[0], is_late))
            if not ((spec := _find(name)) and spec.origin and Path(spec.origin).is_file()):
                continue
            if name.partition(".")[0] == package or not is_library(spec.origin):
                source = Path(spec.origin).read_bytes().replace(b"\r\n", b"\n")
                digests[name] = hashlib.sha256(source).hexdigest()
                self._late |= {name: spec.origin} if is_late else {}
                home = name if spec.submodule_search_locations else name.rpartition(".")[0]
                with suppress(SyntaxError, ValueError):  # compiled, or never run
                    waiting += _imports(ast.parse(source).body, home, False)
                    waiting += ((each.decode(), True) for each in _IMPORT_CALL.findall(source))
        self.hash = hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()

    def shadowed(self) -> list[str]:
        """The modules that a call would now import from another file."""
        return [n for n, file in self._late.items() if getattr(_find(n), "origin", "") != file]


class ReadFiles:
    """Notes each file under `root` that is opened for reading while `watched` is in force."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._read: dict[str, str] = {}
        self._written: set[str] = set()  # its own log or cache, which says nothing of its replies
        self._hash = cache(self._hash_now)
        _hook_open()

    @contextmanager
    def watched(self) -> Iterator[None]:
        token = _watching.set(self)
        try:
            yield
        finally:
            _watching.reset(token)

    def hashes(self) -> dict[str, str]:
        """Of all that was read so far, since a call may use what an earlier one loaded."""
        return {name: it for name, it in self._read.copy().items() if name not in self._written}

    def are_unchanged(self, hashes: Mapping[str, str]) -> bool:
        return all(self._hash(name) == digest for name, digest in hashes.items())

    def note(self, file: str, flags: int) -> None:
        path = Path(os.path.abspath(file))  # noqa: PTH100
        is_code = path.suffix in (".py", ".pyc") or is_library(str(path))
        if is_code or not path.is_relative_to(self._root):
            return
        name = path.relative_to(self._root).as_posix()
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(name)
        elif not any(part.startswith(".") for part in name.split("/")):  # .env, .git, caches
            self._read[name] = self._hash(name)

    def _hash_now(self, name: str) -> str:
        """Empty for a file that is not there, so that one which appears counts as a change."""
        token = _watching.set(None)
        try:
            if not (self._root / name).is_file():
                return ""
            with (self._root / name).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError:
            return ""
        finally:
            _watching.reset(token)


class Function(Source):
    """`callable = "package.module:name"`. It may be async, and is given each case's Context."""

    keys = ("callable", "price", "rpm")
    leaves_machine = counts_calls = ages = False
    needs_context = True
    destination = "the callable is given the id and every feature, and may send them anywhere"

    @classmethod
    def check_llm(cls, llm: Llm, place: str) -> None:
        if not re.fullmatch(r"[\w.]+:[\w.]+", llm.callable or ""):
            raise StudyError(
                f'{place}.callable is not a function. Write it as "package.module:name".'
            )

    def identity(self) -> object:
        """It imports the function, so that stored replies never stand in for a broken one."""
        module = str(self.llm.callable).partition(":")[0]
        before = set(sys.modules)
        defined_in = getattr(self.function, "__module__", None) or module
        # Loading the function also finds imports whose names are computed.
        files = {
            name: getattr(sys.modules[name], "__dict__", {}).get("__file__")
            for name in sys.modules.keys() - before
        }
        loaded = (name for name, file in files.items() if file and not is_library(file))
        self._code = Code(module, defined_in, *loaded)
        # Two studies can each have a module of this name beside them, with other data files.
        folder = PurePosixPath(self.study.label).parent if self._beside else PurePosixPath()
        return [str(folder / str(self.llm.callable)), self._code.hash]

    def check(self) -> None:
        for name in self._code.shadowed():
            raise StudyError(
                f'{self.where} imports "{name}" inside a function, and another study has a module '
                "of that name. Import it at the top of its file, or rename it."
            )

    async def ask(self, request: Request) -> Reply:
        from pytest_llmxai.sources.asking import call_function

        # A copy, since the function may change what it is given and other cases share it.
        own = msgspec.convert(msgspec.to_builtins(request.context), type(request.context))
        with self._files.watched():
            answer = await call_function(self.function, own)
        name = " ".join(filter(None, (self.llm.callable, self.llm.version)))
        return Reply(
            text=as_reply_text(_as_json(answer)), answered_by=name, files=self._files.hashes()
        )

    def is_fresh(self, reply: Reply) -> bool:
        return self._files.are_unchanged(reply.files)

    @cached_property
    def _files(self) -> ReadFiles:
        """It watches the rootdir, from which the study's label starts, and the study's folder."""
        parts = PurePosixPath(self.study.label).parts
        file = Path(os.path.normpath(self.study.file))
        is_inside = ".." not in parts and len(parts) <= len(file.parents) - 1
        return ReadFiles(file.parents[len(parts) - 1 if is_inside else 0])

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        module, _, name = str(self.llm.callable).partition(":")
        where = f'{self.where}.callable is "{self.llm.callable}"'
        look_first_in(str(Path(self.study.file).parent))
        try:
            with self._files.watched():
                function = reduce(getattr, name.split("."), importlib.import_module(module))
        except (Exception, SystemExit) as error:
            from pytest_llmxai.sources.asking import type_and_place

            # These errors quote only code. Any other may quote data that the module reads.
            quotes_code = isinstance(error, ImportError | SyntaxError | AttributeError | NameError)
            said = f": {one_line(self.redactor.message(str(error)))}" if quotes_code else ""
            raise StudyError(
                f"{where}, which cannot be loaded: {type_and_place(error)}{said}. "
                "Modules are named without .py, and are looked for beside the study file and "
                "wherever pytest finds them."
            ) from None
        loaded = sys.modules[package := module.partition(".")[0]].__spec__
        if self._beside and loaded and self._beside not in (loaded.origin, "folder"):
            raise StudyError(f'{where}: another module is already named "{package}". Rename yours.')
        if not callable(function):
            raise StudyError(f"{where}, which is not a function.")
        return function

    @property
    def _beside(self) -> str | None:
        package = re.split("[.:]", str(self.llm.callable))[0]
        spec = PathFinder.find_spec(package, [str(Path(self.study.file).parent)])
        return (spec.origin or "folder") if spec else None


def _as_json(answer: object) -> object:
    """Plain JSON values. Tuples, and numpy's and pandas' arrays, become lists."""
    plain = json.loads(json.dumps(answer, default=_listed))
    if not isinstance(plain, str | list | dict | None):
        raise _wrong_type(answer)
    return plain


def _listed(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise _wrong_type(value)
    return value.tolist()


def _wrong_type(value: object) -> CallError:
    returned = f"it returned {type(value).__name__}, not text, a list of names or a dict."
    return CallError(returned, "failed")


def look_first_in(folder: str) -> None:
    """Two studies can each have an `explainer.py`. A loaded function keeps its own module."""
    if _folders and _folders[-1] in sys.path:
        sys.path.remove(_folders[-1])
        sys.path.append(_folders[-1])
    sys.path.insert(0, folder)
    others = set(_folders) - {folder}
    for top in [name for name in sys.modules if others and "." not in name]:
        spec = getattr(sys.modules[top], "__spec__", None)
        homes = spec and (spec.submodule_search_locations or [spec.origin or ""])
        if any(str(Path(home).parent) in others for home in homes or ()):
            now = PathFinder.find_spec(top)
            if now and (not now.origin or now.origin != getattr(spec, "origin", None)):
                for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                    del sys.modules[name]
    _folders.append(folder)


def _find(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, it imports no package on the way."""
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent:
            return find_spec(name)
        if (above := _find(parent)) and above.submodule_search_locations:
            return PathFinder.find_spec(last, list(above.submodule_search_locations))
    return None


def _imports(
    statements: Iterable[ast.AST], package: str, is_late: bool
) -> Iterator[tuple[str, bool]]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from ((alias.name, is_late) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((f"{module}.{alias.name}", is_late) for alias in node.names)
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            yield from _imports(getattr(node, block, ()), package, is_late or is_function)


@cache
def _hook_open() -> None:
    """An audit hook cannot be removed, which is one reason why callables run in the engine."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (files := _watching.get()) and not isinstance(arguments[0], int):
            files.note(os.fsdecode(arguments[0]), arguments[2])

    sys.addaudithook(on_event)
