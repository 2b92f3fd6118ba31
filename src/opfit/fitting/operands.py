"""For other packages: known operators, and the kinds of component whose pods an operator makes."""

# ruff: noqa: F401
# mypy: implicit-reexport

from opfit.fitting.custom.operand import FieldBinding, Operand
from opfit.fitting.custom.subscriptions import Subscription
from opfit.fitting.custom.templates import PodTemplate, TextTemplate
from opfit.fitting.operators import KnownContainer, known_containers
