"""The `registries.conf` of CRI-O, Podman and skopeo, which can express every redirect."""

import json
from collections.abc import Sequence

from opfit.export.mirrors.redirects import NodeMirrors, NodeOptions, Redirect

_HEADER = "# Written by opfit. Install it as /etc/containers/registries.conf.d/50-opfit.conf, and reload CRI-O.\n"


def crio_mirrors(redirects: Sequence[Redirect], options: NodeOptions) -> NodeMirrors:
    tables = [_table(redirect, options) for redirect in redirects]
    return NodeMirrors({"registries.conf": "\n".join([_HEADER, *tables])}, [])


def _table(redirect: Redirect, options: NodeOptions) -> str:
    source, target = json.dumps(redirect.source), json.dumps(redirect.target)
    lines = ["[[registry]]", f"prefix = {source}"]
    if options.fallback and not redirect.is_exception:
        lines += [f"location = {source}", "", "[[registry.mirror]]"]
    lines.append(f"location = {target}")
    if options.is_insecure(redirect.target) and not redirect.is_exception:
        lines.append("insecure = true")
    return "\n".join(lines) + "\n"
