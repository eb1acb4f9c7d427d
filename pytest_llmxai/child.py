"""A Python process of our own, and the one protocol that it speaks: a line of JSON each way.

A message is a kind and its content. The process ends as soon as its parent's pipe closes.
"""

import gc
import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.text import encodable, one_line

Record = TypeVar("Record")
Envelope = tuple[str, msgspec.Raw]
ENDED = "ended"  # the last message from a process, with why it failed, if it did

_decode = msgspec.json.Decoder(Envelope).decode
_STDERR_BYTES_KEPT = 2000


class Child:
    """The parent's end. It starts `python -m module`, whose `serve` is the other end."""

    def __init__(
        self,
        module: str,
        name: str,
        order: object,
        progress: Callable[[str], None] = print,
        shows_output: bool = False,
        on_message: Callable[[Envelope], None] = lambda _: None,
        import_path: Sequence[str] = sys.path,
    ) -> None:
        """`order` is what it is to do. `progress` and `on_message` are called from a thread."""
        self._name, self._progress = name, progress
        self._shows_output, self._on_message = shows_output, on_message
        self._inbox: queue.SimpleQueue[Envelope] = queue.SimpleQueue()
        self._failure: str | None = None
        self._is_killed = self._has_started = False
        self.printed = b""  # the end of its stderr
        # In a group of its own, Ctrl-C does not reach it before its calls are stored.
        group: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        try:
            self._process = subprocess.Popen(
                # -P keeps a file such as random.py in the working folder from shadowing a module.
                [sys.executable, "-P", "-m", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                **group,
            )
        except OSError as error:
            raise StudyError(f"{name} cannot be started: {error.strerror}.") from None
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()
        self.send("order", (list(map(os.path.abspath, import_path)), order))

    def send(self, kind: str, content: object = None) -> None:
        assert self._process.stdin is not None
        line = memoryview(msgspec.json.encode((kind, content)) + b"\n")
        with suppress(OSError, ValueError):  # its ENDED message says why it is gone
            while line:  # unbuffered, so that a signal handler can send too
                line = line[os.write(self._process.stdin.fileno(), line) :]

    def receive(self) -> Envelope:
        message = self._inbox.get()
        if message[0] == ENDED:
            self._inbox.put(message)
        return message

    def result(self, kind: Any) -> Any:
        """What its work returned, as this type. Raises StudyError if it ended without that."""
        while (message := self.receive())[0] not in ("result", ENDED):
            pass
        if message[0] == ENDED:
            raise StudyError(text_of(message[1]))
        return msgspec.json.decode(message[1], type=kind)

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    def kill(self) -> None:
        self._is_killed = True
        if self.is_running:
            _kill_group(self._process.pid)

    def close(self) -> None:
        self.kill()
        self._follower.join()
        assert self._process.stdin is not None
        self._process.stdin.close()

    def _follow(self) -> None:
        readers = [
            threading.Thread(target=read, daemon=True)
            for read in (self._read_messages, self._read_stderr)
        ]
        for reader in readers:
            reader.start()
        status = self._process.wait()
        if sys.platform != "win32":
            _kill_group(self._process.pid)  # what it started could hold the pipes open
        for reader in readers:
            reader.join(5)
        why = self._failure or ("" if self._is_killed else self._exit_message(status))
        self._deliver((ENDED, msgspec.Raw(msgspec.json.encode(why))))

    def _read_messages(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                try:
                    kind, content = _decode(line)
                except msgspec.DecodeError:
                    continue  # something that a site hook printed at start-up
                self._has_started = True
                if kind == "progress":
                    self._progress(text_of(content))
                elif kind == "failed":
                    self._failure = text_of(content)
                elif kind != "started":
                    self._deliver((kind, content))

    def _read_stderr(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as pipe:
            while printed := os.read(pipe.fileno(), 1 << 16):
                self.printed = (self.printed + printed)[-_STDERR_BYTES_KEPT:]
                if self._shows_output:
                    with suppress(OSError):
                        os.write(2, printed)

    def _deliver(self, message: Envelope) -> None:
        self._on_message(message)
        self._inbox.put(message)

    def _exit_message(self, status: int) -> str:
        after = "Nothing that was stored is lost: run it again."
        if status < 0:
            memory = ", perhaps for want of memory" if -status == 9 else ""
            return f"{self._name} was killed by signal {-status}{memory}. {after}"
        # Once it has started, what it printed may be a team's code printing an applicant.
        last = "" if self._has_started else self.printed.decode(errors="replace").strip()
        last = last and f" ({one_line(last.splitlines()[-1])})"
        return f"{self._name} ended early with status {status}{last}. {after}"


class Parent:
    """The child's end. Any thread may use it."""

    def __init__(self) -> None:
        # A team's code may print or read, so the parent's pipes move out of its way.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock = threading.Lock()
        self.tidy_up: Callable[[], None] = lambda: None  # called if the parent is killed

    def send(self, kind: str, content: object = None) -> None:
        with self._lock, suppress(OSError):
            self._output.write(b"\n%b\n" % msgspec.json.encode((kind, content)))
            self._output.flush()

    def progress(self, text: str) -> None:
        self.send("progress", encodable(text))

    def receive(self) -> Envelope:
        if line := self._input.readline():
            with suppress(msgspec.DecodeError):  # cut short by a kill
                return _decode(line)
        self.tidy_up()
        _kill_group(os.getpid())
        os._exit(1)

    def listen(self, hear: Callable[[Envelope], None] = lambda _: None) -> None:
        """Pass on every further message, from a thread, and end when the parent does."""

        def relay() -> None:
            while True:
                hear(self.receive())

        threading.Thread(target=relay, daemon=True).start()


def serve(work: Callable[[Record, Parent], object], kind: type[Record]) -> NoReturn:
    """Do a child's work on an order of this kind. The parent is told its result, or its fault."""
    gc.set_threshold(50_000)  # modules and records live to the end, so frequent looks find nothing
    parent = Parent()
    parent.send("started")
    try:
        paths, order = msgspec.json.decode(parent.receive()[1], type=tuple[list[str], msgspec.Raw])
        sys.path += [path for path in paths if path not in sys.path]
        parent.send("result", work(msgspec.json.decode(order, type=kind), parent))
    except BaseException as error:
        parent.send("failed", encodable(describe(error)))
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(0)  # threads of a callable that timed out would hold up an orderly exit


def describe(error: BaseException) -> str:
    """An unforeseen error gives only its type and place, since its text could quote anything."""
    if isinstance(error, StudyError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be used: {error.strerror}. Check its space and rights."
    traceback.print_exception(error)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"The engine crashed with {type(error).__name__} ({places}). pytest -s shows more."


def text_of(content: msgspec.Raw) -> str:
    return msgspec.json.decode(content, type=str)


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
