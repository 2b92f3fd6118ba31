"""Finding sites and fitting them to a profile: pure functions over plain data.

Other packages import from here. What `render` does not need is offered by five modules beside this one: `image_sites`,
`port_moves`, `operands`, `pod_alone` and `describing`. All other modules are private.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

from typing import Any

from opfit.fitting.components import Component, Workload, find_workloads, workloads_of
from opfit.fitting.context import Context
from opfit.fitting.discovery import Sites, discover
from opfit.fitting.engine import Fitted, fit

# FORMER
_FORMER = {'opfit.profile.images': 'ImageMapper Mapped Route mapper_for mirror_path prefix_path prefixes', 'opfit.profile.reversal': 'is_flattened path_in_mirror unmirrored', 'opfit.recipes.conditions': 'expand', 'opfit.recipes.spellings': 'decode encode', 'opfit.recipes.library': 'RECIPE_HINT', 'opfit.settings.table': 'ADMISSION_HINT PLACEMENT', 'opfit.objects.scopes': 'own_namespace', 'opfit.objects.services': 'service_references', 'opfit.fitting.pod_alone': 'DERIVED_FIELDS PodMatch ephemeral_edits fit_pod is_pinned match_pod missing_settings pod_settings workload_names', 'opfit.fitting.image_sites': 'CompiledImage FileImage FoundImages ImageSite PrefixSite Pull Pulled ReferencePart find_images images_in', 'opfit.fitting.port_moves': 'AppendItem Hole Listener PodPorts PortEdit PortPlan Reach Survey is_configurable plan_move port_flag suggestions', 'opfit.fitting.operands': 'FieldBinding KnownContainer Operand PodTemplate Subscription TextTemplate known_containers', 'opfit.fitting.describing': 'CoverageVerdict SchemaField component_words find_pod_creators schema_fields schema_operands sections_of switches_off verdicts'}  # fmt: skip  # noqa: E501


def __getattr__(name: str) -> "Any":
    """The names that have moved, until their users have followed."""
    from importlib import import_module

    for module, names in _FORMER.items():
        if name in names.split():
            return getattr(import_module(module), name)
    if name == "is_declaration":
        return import_module("opfit.fitting.images.site").is_declaration
    methods: dict[str, Any] = {
        "account_name": lambda workload: workload.account,
        "holders_of": Workload.holders,
        "inherited_pull_secrets": lambda known, workload: workload.inherited_pull_secrets(known),
        "operand_edits": lambda settings, operand: operand.edits(settings),
        "filled": lambda edit, fill: edit.filled(fill),
        "is_pod_image": lambda site: import_module("opfit.fitting.images.site").ImageSite(site, None).is_certain,
    }
    if name in methods:
        return methods[name]
    raise AttributeError(name)
