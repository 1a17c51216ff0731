# SPDX-License-Identifier: GPL-2.0
import pytest

pytest.register_assert_rewrite("contract", "entry", "fred", "harness", "losses", "project",
                               "scenarios", "shadow")

import project  # noqa: E402
from precise.build import kernel  # noqa: E402
from precise.host import conda  # noqa: E402
from precise.queue import series  # noqa: E402


@pytest.fixture(scope="session")
def stock():
    return kernel.build("7.3", [])


@pytest.fixture(scope="session")
def patched():
    return kernel.build("7.3")


@pytest.fixture(scope="session")
def fix():
    return kernel.build("7.3", series.patches("7.3", part="fix"))


@pytest.fixture(scope="session")
def recent():
    return kernel.build("7.3", config="recent")


@pytest.fixture(scope="session")
def debug():
    return kernel.build("7.3", config="debug")


@pytest.fixture(autouse=True)
def only_debian(request, monkeypatch):
    """`make test` has to work without micromamba, even where the cache has its programs."""
    if not request.node.get_closest_marker("full"):
        monkeypatch.setattr(conda, "program", lambda name, *_: pytest.fail(
            f"{name} is from conda-forge, so this test has to be marked 'full'"))


@pytest.fixture
def git_config(tmp_path, monkeypatch):
    """Give the user a git identity, and none of the settings of whoever runs the tests."""
    config = tmp_path / "gitconfig"
    config.write_text(project.IDENTITY)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return config


def pytest_sessionfinish(session):
    """A skip is not a pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped") and not session.exitstatus:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """End with a line that needs no knowledge of pytest."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput") and not config.option.collectonly:
        count = {outcome: len(reporter.stats.get(outcome, ()))
                 for outcome in ("passed", "failed", "error", "skipped")}
        skipped = f", {count['skipped']} skipped" * bool(count["skipped"])
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
