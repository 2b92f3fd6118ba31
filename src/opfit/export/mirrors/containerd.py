"""containerd's `hosts.toml` files. A file is for a whole registry, and can only put a path before a repository."""

import json
from collections.abc import Sequence

from opfit.export.mirrors.redirects import NodeMirrors, NodeOptions, Redirect, cannot_carry
from opfit.results.findings import Finding

_HEADER = "# Written by opfit. Install its directory under containerd's config_path, usually /etc/containerd/certs.d.\n"


def containerd_mirrors(redirects: Sequence[Redirect], options: NodeOptions) -> NodeMirrors:
    by_registry: dict[str, list[Redirect]] = {}
    for redirect in redirects:
        by_registry.setdefault(redirect.source.partition("/")[0], []).append(redirect)
    files: dict[str, str] = {}
    findings: list[Finding] = []
    for registry, own in by_registry.items():
        # containerd tries the roots in order, so those of the longer prefixes come first.
        own.sort(key=lambda each: -len(each.source))
        roots = list(dict.fromkeys(filter(None, map(_root, own))))
        findings += (finding for redirect in own if (finding := _difference(redirect, registry, roots)))
        # The source stays in use for whatever the profile does not move.
        moves_all = own[-1].source == registry and not any(each.is_exception for each in own)
        if roots:
            files[f"{registry}/hosts.toml"] = _hosts_file(roots, options, falls_back=options.fallback or not moves_all)
        if roots and not (options.fallback or moves_all):
            findings.append(
                cannot_carry(f"containerd still falls back to {registry}, as some of its images stay there")
            )
    return NodeMirrors(files, findings)


def _root(redirect: Redirect) -> str:
    """The host and path that give the target when the source's repository follows them, if there are such."""
    _, slash, path = redirect.source.partition("/")
    if redirect.is_exception or not redirect.target.endswith(slash + path):
        return ""
    return redirect.target.removesuffix(slash + path)


def _difference(redirect: Redirect, registry: str, roots: list[str]) -> Finding | None:
    if redirect.is_exception and roots:
        return cannot_carry(
            f"containerd cannot {redirect.wish}, so it looks for those images in the mirror first",
            "keep them out of the mirror, and containerd goes on to their source",
        )
    if redirect.is_exception:
        return None
    if not (root := _root(redirect)):
        return cannot_carry(
            f"containerd cannot {redirect.wish}, as it can only put a path before a repository's name",
            "mirror to a name that ends in the source's path, or fit those pods with `opfit export policy`",
        )
    if redirect.source != registry:
        return cannot_carry(
            f"containerd cannot limit a mirror to {redirect.source}, so it looks in {root} for all of {registry}",
            f"keep other images of {registry} out of {root}, or mirror the whole registry there",
        )
    return None


def _hosts_file(roots: list[str], options: NodeOptions, *, falls_back: bool) -> str:
    endpoints = [endpoint for root in roots for endpoint in _endpoints(root, options)]
    sections = []
    if not falls_back:
        # `server` is tried last, in place of the source.
        url, settings = endpoints.pop()
        sections.append(f"server = {url}\n{settings}")
    sections += (f"[host.{url}]\n{settings}" for url, settings in endpoints)
    return "\n".join([_HEADER, *sections])


def _endpoints(root: str, options: NodeOptions) -> list[tuple[str, str]]:
    """Each URL, quoted, with its settings."""
    host, slash, path = root.partition("/")
    address, settings = f"{host}/v2{slash}{path}", 'capabilities = ["pull", "resolve"]\noverride_path = true\n'
    if host == "docker.io":
        address = f"registry-1.{address}"
    secure, plain = json.dumps(f"https://{address}"), json.dumps(f"http://{address}")
    if options.is_insecure(root):
        return [(secure, f"{settings}skip_verify = true\n"), (plain, settings)]
    return [(secure, settings)]
