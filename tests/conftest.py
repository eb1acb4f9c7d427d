import os

import pytest
from xdist.scheduler import WorkStealingScheduling

from tests.project import Project
from tests.standin import StandIn


def pytest_xdist_make_scheduler(config, log):
    """Slow tests stand together, so a worker that is done takes over from another."""
    return WorkStealingScheduling(config, log)


@pytest.fixture(autouse=True)
def _no_outside_world(monkeypatch):
    """No test may spend a real key, or write to the summary of the CI job that runs it."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name == "GITHUB_STEP_SUMMARY":
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _keep_imported_modules(monkeypatch):
    """pytester unloads what a test imported, and numpy cannot be loaded twice."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)


@pytest.fixture
def endpoint(monkeypatch):
    with StandIn() as standin:
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        yield standin


@pytest.fixture
def project(pytester, monkeypatch):
    for name in ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Project(pytester)
