"""For other packages: what manifests and schemas show of an operator. Verdicts, drafts and trials start here."""

# ruff: noqa: F401
# mypy: implicit-reexport

from opfit.fitting.coverage.observed import sections_of, switches_off
from opfit.fitting.coverage.operands import find_pod_creators
from opfit.fitting.coverage.verdicts import CoverageVerdict, verdicts
from opfit.fitting.custom.from_schema import schema_operands
from opfit.fitting.custom.pod_specs import component_words
from opfit.fitting.custom.schema_fields import SchemaField, schema_fields
