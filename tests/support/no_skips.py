"""With TIDINGS_NO_SKIPS=1 a skipped test or module fails, so that a missing program cannot hide tests."""

import os

import pytest


def _refuse_skip(report):
    # An expected failure is reported as a skip too, but it did run.
    if os.environ.get("TIDINGS_NO_SKIPS") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"TIDINGS_NO_SKIPS=1 allows no skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))
