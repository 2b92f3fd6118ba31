"""Finding sites and fitting them to a profile: pure functions over plain data.

Other packages import from here alone. Each name is loaded on first use, so a command pays only for what it needs.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opfit.fitting.components import Component, Workload, find_workloads, workloads_of
    from opfit.fitting.context import Context
    from opfit.fitting.coverage.gap import is_declaration
    from opfit.fitting.coverage.observed import sections_of, switches_off
    from opfit.fitting.coverage.operands import find_pod_creators
    from opfit.fitting.coverage.verdicts import CoverageVerdict, verdicts
    from opfit.fitting.custom.conditions import expand
    from opfit.fitting.custom.encodings import decode, encode
    from opfit.fitting.custom.filling import ADMISSION_HINT, operand_edits
    from opfit.fitting.custom.from_schema import RECIPE_HINT, schema_operands
    from opfit.fitting.custom.operand import FieldBinding, Operand
    from opfit.fitting.custom.pod_specs import component_words
    from opfit.fitting.custom.schema_fields import SchemaField, schema_fields
    from opfit.fitting.custom.shapes import PLACEMENT
    from opfit.fitting.custom.subscriptions import Subscription
    from opfit.fitting.custom.templates import PodTemplate, TextTemplate, has_placeholder
    from opfit.fitting.discovery import Sites, discover
    from opfit.fitting.engine import Fitted, fit
    from opfit.fitting.images.compiled import CompiledImage, FileImage
    from opfit.fitting.images.finders import FoundImages, find_images, images_in
    from opfit.fitting.images.fitting import ImageUse, Pull
    from opfit.fitting.images.mapping import ImageMapper, Mapped, Route, mapper_for, mirror_path, prefix_path, prefixes
    from opfit.fitting.images.prefixes import PrefixSite
    from opfit.fitting.images.registries import Pulled
    from opfit.fitting.images.reversal import is_flattened, path_in_mirror, unmirrored
    from opfit.fitting.images.site import ImageSite, ReferencePart, is_container_image, is_pod_image
    from opfit.fitting.namespaces import own_namespace
    from opfit.fitting.operators import KnownContainer, known_containers
    from opfit.fitting.pod_alone import (
        DERIVED_FIELDS,
        PodMatch,
        ephemeral_edits,
        fit_pod,
        is_pinned,
        match_pod,
        missing_settings,
        pod_settings,
        workload_names,
    )
    from opfit.fitting.pods import account_name, holders_of, inherited_pull_secrets
    from opfit.fitting.ports.clients import service_references
    from opfit.fitting.ports.configure import is_configurable
    from opfit.fitting.ports.edits import AppendItem, Hole, PortEdit, PortPlan, filled
    from opfit.fitting.ports.listener import Listener
    from opfit.fitting.ports.listeners import PodPorts
    from opfit.fitting.ports.plan import plan_move
    from opfit.fitting.ports.suggestions import port_flag, suggestions
    from opfit.fitting.ports.survey import Reach, Survey

_MODULES = {
    "components": "Component Workload find_workloads workloads_of",
    "context": "Context",
    "coverage.gap": "is_declaration",
    "coverage.observed": "sections_of switches_off",
    "coverage.operands": "find_pod_creators",
    "coverage.verdicts": "CoverageVerdict verdicts",
    "custom.conditions": "expand",
    "custom.encodings": "decode encode",
    "custom.filling": "ADMISSION_HINT operand_edits",
    "custom.from_schema": "RECIPE_HINT schema_operands",
    "custom.operand": "FieldBinding Operand",
    "custom.pod_specs": "component_words",
    "custom.schema_fields": "SchemaField schema_fields",
    "custom.shapes": "PLACEMENT",
    "custom.subscriptions": "Subscription",
    "custom.templates": "PodTemplate TextTemplate has_placeholder",
    "discovery": "Sites discover",
    "engine": "Fitted fit",
    "images.compiled": "CompiledImage FileImage",
    "images.finders": "FoundImages find_images images_in",
    "images.fitting": "ImageUse Pull",
    "images.mapping": "ImageMapper Mapped Route mapper_for mirror_path prefix_path prefixes",
    "images.prefixes": "PrefixSite",
    "images.registries": "Pulled",
    "images.reversal": "is_flattened path_in_mirror unmirrored",
    "images.site": "ImageSite ReferencePart is_container_image is_pod_image",
    "namespaces": "own_namespace",
    "operators": "KnownContainer known_containers",
    "pod_alone": "DERIVED_FIELDS PodMatch ephemeral_edits fit_pod is_pinned match_pod missing_settings "
    "pod_settings workload_names",
    "pods": "account_name holders_of inherited_pull_secrets",
    "ports.clients": "service_references",
    "ports.configure": "is_configurable",
    "ports.edits": "AppendItem Hole PortEdit PortPlan filled",
    "ports.listener": "Listener",
    "ports.listeners": "PodPorts",
    "ports.plan": "plan_move",
    "ports.suggestions": "port_flag suggestions",
    "ports.survey": "Reach Survey",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
