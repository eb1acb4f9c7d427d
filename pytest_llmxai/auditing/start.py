"""An audit's process, and the caller's side of it. The process ends with its caller."""

import os
from collections.abc import Callable
from contextlib import closing

import msgspec

from pytest_llmxai.child import Child, Envelope, Parent, serve
from pytest_llmxai.engine.selection import RunResult, Selection
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.prepared import Progress


def run_audit(
    selection: Selection,
    progress: Progress,
    on_checked: Callable[[int, int], None] = lambda done, total: None,
) -> RunResult:
    """Raises StudyError if there is no report."""

    def hear(message: Envelope) -> None:
        if message[0] == "checked":
            on_checked(*msgspec.json.decode(message[1], type=tuple[int, int]))

    _keep_to_logs(selection)
    child = Child(__name__, "The audit", selection, progress, False, hear, selection.import_path)
    with closing(child):
        result: RunResult = child.result(RunResult)
    return result


def _keep_to_logs(selection: Selection) -> None:
    (selected,) = selection.parts
    study, gates = selected.study, selected.gates
    selected.cells = [cell for cell in selected.cells if study.llms[cell.key[2]].replies]
    if not selected.cells:
        raise StudyError(
            f"{study.label} has no log to audit. Name one under [llms.NAME], as in "
            'replies = "letters.jsonl".'
        )
    selected.gates = [gate for gate in gates if study.llms[gate.llm].replies]
    selection.run.deselected_gates = len(gates) - len(selected.gates)
    for gate in selected.gates:
        if gate.baseline_key and not study.llms[gate.baseline_key[2]].replies:
            raise StudyError(
                f'{study.label}: gates[{gate.index}] compares the log "{gate.llm}" with '
                f'"{gate.baseline}", and an audit asks for no letter. Decide that gate with '
                "pytest, and audit a study without it."
            )


def _work(selection: Selection, parent: Parent) -> RunResult:
    parent.listen()
    # Scoring needs every core, so the model's idle threads must not spin on one.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from pytest_llmxai.auditing.auditor import Auditor

    auditor = Auditor(selection, parent.progress, lambda *counts: parent.send("checked", counts))
    return auditor.run()


if __name__ == "__main__":
    serve(_work, Selection)
