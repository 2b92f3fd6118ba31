"""For other packages: the places that hold images, and the search for them."""

# ruff: noqa: F401
# mypy: implicit-reexport

from opfit.fitting.images.compiled import CompiledImage, FileImage
from opfit.fitting.images.finders import FoundImages, find_images, images_in
from opfit.fitting.images.fitting import Pull
from opfit.fitting.images.prefixes import PrefixSite
from opfit.fitting.images.registries import Pulled
from opfit.fitting.images.site import ImageSite, ReferencePart
