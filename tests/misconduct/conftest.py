import pytest

from auditor.findings import Finding
from tests.support.commands import findings_of


@pytest.fixture
def caught(stocked):
    """Asserts that the audit fails with exactly these findings, under their own checks."""

    def check(*codes, bundle=None, options=()):
        report = stocked.verify(bundle, *options, expect=1).json
        assert (report["verdict"], findings_of(report)) == ("fail", set(codes))
        failed = {check["number"] for check in report["checks"] if check["status"] == "fail"}
        assert failed == {Finding[code.upper()].check for code in codes}
        return report

    return check
