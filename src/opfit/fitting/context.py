"""What fitting needs from beyond the objects that it fits."""

from collections.abc import Sequence

from msgspec import Struct, field

from opfit.fitting.images.imageless import Imageless
from opfit.objects.resource import Resource
from opfit.recipes.library import Recipes


class Context(Struct, frozen=True):
    """`related` objects, such as a cluster's CRDs and ServiceAccounts, are read and never changed.

    Without `is_whole` the objects are only a part of what the profile is for, and a setting that matches none of them
    is no finding.
    """

    related: Sequence[Resource] = ()
    recipes: Recipes = field(default_factory=Recipes)
    is_whole: bool = True
    # The fits of the same objects to several profiles may share this.
    imageless: Imageless | None = None
