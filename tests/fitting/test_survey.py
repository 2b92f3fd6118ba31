"""The survey counts what a bundle has, and notices a silent miss."""

from bench import survey
from opfit.fitting import engine
from tests.fitting.test_coverage import csv
from tests.support.objects import write


def test_the_survey_tells_reported_from_missed(tmp_path, monkeypatch):
    write(tmp_path / "gear" / "manifests" / "csv.yaml", csv("example.com/app:1", "quay.io/a/hidden:1"))
    write(tmp_path / "gear" / "metadata" / "annotations.yaml", {"annotations": {}})
    figures = ("related set", "related reported", "related missed", "creators reported", "creators missed")
    counted = survey.survey(tmp_path)
    assert [len(counted[name]) for name in figures] == [1, 1, 0, 1, 0]
    monkeypatch.setattr(engine, "coverage_findings", lambda *_: [])
    counted = survey.survey(tmp_path)
    assert [len(counted[name]) for name in figures] == [1, 0, 1, 0, 1]
