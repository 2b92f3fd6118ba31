"""Findings as SARIF 2.1.0, which code-scanning services read."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from opfit.results.findings import Finding


def sarif(findings: list[Finding]) -> dict[str, Any]:
    rules = [{"id": code} for code in sorted({finding.code for finding in findings})]
    run = {"tool": {"driver": {"name": "opfit", "rules": rules}}, "results": list(map(_result, findings))}
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> dict[str, Any]:
    location: dict[str, Any] = {}
    if finding.object:
        location["logicalLocations"] = [{"fullyQualifiedName": f"{finding.object} {finding.path}".strip()}]
    if finding.file and os.path.isfile(finding.file):
        path = Path(finding.file)
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    result = {"ruleId": finding.code, "level": finding.severity, "message": {"text": finding.text}}
    return result | {"locations": [location] if location else []}
