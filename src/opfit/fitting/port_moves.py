"""For other packages: what pods listen on, and the plan for moving a port."""

# ruff: noqa: F401
# mypy: implicit-reexport

from opfit.fitting.ports.configure import is_configurable
from opfit.fitting.ports.edits import AppendItem, Hole, PortEdit, PortPlan
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.listeners import PodPorts
from opfit.fitting.ports.plan import plan_move
from opfit.fitting.ports.suggestions import port_flag, suggestions
from opfit.fitting.ports.survey import Survey
