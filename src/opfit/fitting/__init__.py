"""Finding sites and fitting them to a profile: pure functions over plain data.

Other packages import from here. What `render` does not need is offered by five modules beside this one: `image_sites`,
`port_moves`, `operands`, `pod_alone` and `describing`. All other modules are private.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

from opfit.fitting.components import Component, Workload, find_workloads, workloads_of
from opfit.fitting.context import Context
from opfit.fitting.discovery import Sites, discover
from opfit.fitting.engine import Fitted, fit
