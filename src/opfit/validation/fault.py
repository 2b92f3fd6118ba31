"""A broken rule at a path, before it is known whose finding it becomes."""

from typing import NamedTuple

from opfit.data.paths import Path
from opfit.results.codes import Code


class Fault(NamedTuple):
    code: Code
    path: Path
    message: str
    fix: str = ""
    # The API server would refuse the object, and not just drop or ignore the field.
    is_refused: bool = True
