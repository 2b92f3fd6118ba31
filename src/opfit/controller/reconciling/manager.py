"""What the leader's parts share."""

from collections.abc import Mapping
from dataclasses import dataclass

from opfit.cluster.client import Client
from opfit.controller.cache import Cache
from opfit.controller.leader import Election
from opfit.controller.scope import Scope
from opfit.objects.resource import Resource
from opfit.recipes.library import Recipes
from opfit.results.codes import Code


@dataclass(frozen=True)
class Manager:
    client: Client
    scope: Scope
    cache: Cache
    recipes: Recipes
    schemas: Mapping[str, Resource]
    election: Election


@dataclass(frozen=True, order=True)
class Problem:
    """Something that a Profile asks for, and that did not happen. With `is_failure` the Profile is not Ready."""

    namespace: str
    object: str
    code: Code
    message: str
    is_failure: bool = False
