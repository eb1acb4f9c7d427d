"""Each signal at one chosen moment: eight replies stored, and four calls in flight."""

import os
import signal
import time

import psutil

from tests.faults.runs import GATE, Run, finished, held_study, junit_is_green, shows_green, stored


def halfway(project, run):
    run.wait_for(lambda: project.calls() == 12)
    assert project.calls() == 12, run.output


def release(project):
    (project.path / "hold").unlink()


def test_a_killed_engine_is_named_once_and_the_gate_has_no_verdict(project):
    held_study(project)
    with Run(project, "-n2") as run:
        halfway(project, run)
        run.kill(run.engine())
        run.fails_with("The engine was killed by signal 9")
    assert project.verdicts() == ["incomplete"]
    assert len(project.cases()) == 20
    assert not shows_green(project)


def test_a_killed_worker_is_red_though_every_reply_comes(project):
    held_study(project)
    # The worker that dies is in the middle of a test, which xdist does not run again.
    project.write(
        "conftest.py",
        "import os\ndef pytest_runtest_call(item):\n"
        "    if item.name.endswith('003'):\n        os.kill(os.getpid(), 9)\n",
    )
    release(project)
    finished(project, "-n2").fails_with("1 selected test did not run")
    assert len(stored(project)) == 20
    assert not shows_green(project)


def test_a_worker_that_dies_while_the_models_are_prepared_is_named(project):
    project.study()
    slow_import = "import os, time\nwhile os.path.exists('hold'):\n    time.sleep(0.01)\n"
    project.write("explainer.py", slow_import + "explain = print\n")
    project.write("hold", "")
    with Run(project, "-n2") as run:
        run.wait_for(lambda: run.says("reading loans.csv"))
        run.kill(run.workers()[:1])
        release(project)
        run.fails_with("died while the models were prepared")
    assert not shows_green(project)


def test_after_every_process_is_killed_the_next_run_tidies_up_and_asks_for_the_rest(project):
    held_study(project)
    with Run(project) as run:
        halfway(project, run)
        processes = run.processes()
        for process in processes:
            process.suspend()
        run.kill(processes)
        assert run.end(is_tidy=False) == -signal.SIGKILL
    assert any(run.temp.glob("llmxai-*/journal"))
    assert not shows_green(project)
    release(project)
    collecting, forgotten = (run.temp / f"llmxai-{digit * 24}" for digit in "01")
    for folder in (collecting, forgotten):
        folder.mkdir()
    os.utime(forgotten, (0, 0))
    assert finished(project).end() == 0
    assert project.summary()["calls"] | {"cost": 0} == {"made": 12, "reused": 8, "cost": 0}
    assert list(run.temp.glob("llmxai-*")) == [collecting]
    assert sorted(path.name for path in project.path.glob(".llmxai/*")) == [
        ".gitignore",
        "store.sqlite",
    ]


def test_sigterm_stores_the_calls_in_flight_and_junit_is_red_without_a_gate(project):
    held_study(project, gates=[])
    with Run(project) as run:
        halfway(project, run)
        run.process.terminate()
        run.wait_for(lambda: run.says("Storing 4 calls in flight"))
        release(project)
        run.fails_with("The run was interrupted.")
    assert len(stored(project)) == project.calls() == 12
    assert int(project.junit().get("errors")) == 1
    assert not shows_green(project)


def test_a_second_ctrl_c_gives_up_the_calls_in_flight_but_not_the_report(project):
    held_study(project)
    with Run(project) as run:
        halfway(project, run)
        run.signal_group(signal.SIGINT)
        run.wait_for(lambda: run.says("Storing 4 calls in flight"))
        time.sleep(0.2)
        run.signal_group(signal.SIGINT)
        run.fails_with("The run was interrupted.")
    assert not run.says("want of memory")
    assert len(stored(project)) == 8
    assert project.verdicts() == ["incomplete"]


def test_ctrl_c_during_collection_leaves_no_older_green_result(project):
    project.study(size=20, gates=[GATE])
    assert finished(project).end() == 0
    project.write("conftest.py", "def pytest_itemcollected():\n    raise KeyboardInterrupt\n")
    run = finished(project)
    assert run.end() == 2
    assert not shows_green(project)
    assert not list(run.temp.glob("llmxai-*"))


def test_a_temporary_folder_that_is_cleaned_midway_is_named(project):
    held_study(project)
    with Run(project) as run:
        halfway(project, run)
        for path in list(run.temp.glob("llmxai-*/*")):
            path.unlink()
        release(project)
        run.fails_with("was removed while the run needed it")
    assert not junit_is_green(project)


def test_a_cleaned_temporary_folder_is_red_though_every_test_had_its_result(project):
    held_study(project)
    with Run(project) as run:
        halfway(project, run)
        run.wait_for(lambda: run.says("study.llmxai.toml ."))
        journal = next(run.temp.glob("llmxai-*/journal"))
        with journal.open("rb") as written:
            psutil.Process(run.process.pid).suspend()
            for path in list(journal.parent.iterdir()):
                path.unlink()
            release(project)
            run.wait_for(lambda: b"gate " in os.pread(written.fileno(), 1 << 20, 0))
            psutil.Process(run.process.pid).resume()
        run.fails_with("was removed while the run needed it")
    assert not shows_green(project)
