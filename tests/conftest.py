"""Fails a run of the whole suite if some built-in rule fired in none of the rules' own tests."""

import pytest

import rewriter.testing
from rewriter.plugins.selection import built_in_rules

pytest_plugins = ["shared_fixtures"]

FIRED = set()


@pytest.fixture(autouse=True)
def record_rules_that_fire(request, monkeypatch):
    if request.path.parent.parent.name != "rules":
        return

    def optimize(model, report, **options):
        result = rewriter.optimize(model, report=report, **options)
        request.node.user_properties.append(("fired", list(report.hits)))  # reaches the main process too
        return result

    monkeypatch.setattr(rewriter.testing, "optimize", optimize)


def pytest_runtest_logreport(report):
    FIRED.update(name for key, names in report.user_properties if key == "fired" for name in names)


def pytest_sessionfinish(session, exitstatus):
    config = session.config
    is_whole_suite = config.args_source is config.ArgsSource.TESTPATHS and not config.option.keyword
    if is_whole_suite and exitstatus == 0 and FIRED and not hasattr(config, "workerinput"):
        if untested := {rule.name for rule in built_in_rules()} - FIRED:
            pytest.exit(f"No test makes these rules fire: {', '.join(sorted(untested))}", returncode=1)
