"""A report's three files, its exit status and its plain text."""

import json
from pathlib import Path

from chaosdyn.dynamo.values import Json
from chaosdyn.observe.report.text import finding_lines

__all__ = ["exit_status", "finding_lines", "write_report"]


def exit_status(report: Json) -> int:
    return {"pass": 0, "fail": 1, "inconclusive": 3}[report["verdict"]]


def write_report(report: Json, directory: Path) -> None:
    """Writes report.json, junit.xml and report.html. Raises OSError."""
    from chaosdyn.observe.report.junit import junit_xml
    from chaosdyn.observe.report.page import report_html

    directory.mkdir(parents=True, exist_ok=True)
    (directory / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    (directory / "junit.xml").write_bytes(junit_xml(report))
    (directory / "report.html").write_text(report_html(report), encoding="utf-8")
