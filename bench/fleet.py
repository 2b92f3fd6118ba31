"""A fleet of charts on three clusters, beside Helmfile, which renders the same charts and fits nothing.

OPFIT_BENCH_CHARTS names a directory of real charts, of which the first 14 are taken. NAME.values.yaml beside a chart is
its values. Without it, the charts are the corpus's single-file distributions, exported by opfit.
"""

import itertools
import os
import shutil
from functools import partial
from pathlib import Path

from bench.harness import Cost, compare, growth, in_turns, once
from tests.support import corpus, tools
from tests.support.cli import run
from tests.support.cluster import Cluster
from tests.support.objects import TOLERATION, config_map, data, profile_document, thing, workload, write
from tests.support.stand_ins import Kubelet

CLUSTERS = ("dev", "staging", "prod")
KUBE_VERSION = "1.34.0"


def _charts(program, scratch):
    if directory := os.environ.get("OPFIT_BENCH_CHARTS"):
        return sorted(file.parent for file in Path(directory).resolve().glob("*/Chart.yaml"))[:14]
    for name in corpus.SINGLE_FILES if corpus.CORPUS.is_dir() else ():
        run(program, "export", "helm", corpus.source(name), "--out", scratch / "charts" / name, "--write-secrets")
    return sorted((scratch / "charts").glob("*"))


def _values(chart, scratch):
    own = chart.with_name(f"{chart.name}.values.yaml")
    return [*([str(own)] if own.exists() else []), str(scratch / f"{chart.name}-changes.yaml")]


def _write_fleet(scratch, charts, copies=1, labelled=0):
    """Each copy is on three clusters of its own, since the copies' cluster-wide objects would collide."""
    names = [f"{chart.name}-{copy}" for copy in range(copies) for chart in charts]
    releases = [
        {
            "name": name,
            "namespace": name,
            "sources": [{"chart": str(chart), "values": _values(chart, scratch)}],
            "enabled": False,
        }
        for name, chart in zip(names, itertools.cycle(charts))
    ]
    for release in releases[:labelled]:
        release["profile"] = {"labels": {"edited": "true"}}
    clusters = [
        {
            "name": f"{cluster}-{copy}",
            "kubeVersion": KUBE_VERSION,
            "profiles": [f"{cluster}.yaml"],
            "releases": {f"{chart.name}-{copy}": {"enabled": True} for chart in charts},
        }
        for copy in range(copies)
        for cluster in CLUSTERS
    ]
    spec = {"spec": {"releases": releases, "clusters": clusters}}
    return write(scratch / f"fleet-{copies}.yaml", thing("opfit.dev/v1alpha1", "Fleet", "bench", spec, ""))


def fleet(program, scratch):
    """`fleet render` of 14 charts on 3 clusters, beside `helmfile template` for each environment"""
    if not (charts := _charts(program, scratch)):
        return
    for chart in charts:
        (scratch / f"{chart.name}-changes.yaml").write_text("{}")
    for cluster in CLUSTERS:
        spec = {"images": {"mirrors": [{"to": f"{cluster}.example.com"}]}, "imagePullSecrets": [{"name": "regcred"}]}
        write(scratch / f"{cluster}.yaml", profile_document(spec | {"tolerations": [TOLERATION]}))
    releases = [{"name": c.name, "namespace": c.name, "chart": str(c), "values": _values(c, scratch)} for c in charts]
    environments = {"environments": {cluster: {} for cluster in CLUSTERS}}
    helmfile = write(scratch / "helmfile.yaml", environments, {"releases": releases})
    template = (
        f"{tools.program('helmfile')} -f {helmfile} template --skip-deps --include-crds --kube-version {KUBE_VERSION}"
    )
    env, edits = os.environ | {"OPFIT_CACHE": str(scratch / "cache")}, itertools.count()

    def peer() -> Cost:
        return once("sh", "-ec", "; ".join(f"{template} -e {cluster}" for cluster in CLUSTERS))

    def render(file) -> Cost:
        return once(program, "fleet", "render", "-f", file, "--out", scratch / "out", "--write-secrets", env=env)

    def from_nothing(file) -> Cost:
        for name in ("cache", "out"):
            shutil.rmtree(scratch / name, ignore_errors=True)
        return render(file)

    def after_a_change(at) -> Cost:
        """Its values change, so helm runs again, and its labels, so all of its files are written."""
        (scratch / f"{charts[at].name}-changes.yaml").write_text(f"{{}} # edit {next(edits)}")
        return render(_write_fleet(scratch, charts, labelled=at + 1))

    changes = (partial(after_a_change, at) for at in range(len(charts)))
    theirs, cold, *warm = in_turns(peer, lambda: from_nothing(_write_fleet(scratch, charts)), *changes, rounds=3)
    warm.sort(key=lambda each: each.seconds)
    compare("from nothing", cold, theirs)
    compare("after one release changed", warm[len(warm) // 2], theirs)
    compare("after the slowest changed", warm[-1], theirs)
    growth("ten times the releases", cold, from_nothing(_write_fleet(scratch, charts, copies=10)))


def status(program, scratch):
    """`fleet status` of 10 releases, beside `helm status` for each in turn"""

    def installed(cluster, count):
        releases = [{"name": f"r{at}", "namespace": f"n{at}", "sources": [str(chart)]} for at in range(count)]
        spec = {"releases": releases, "clusters": [{"name": "one", "context": context}]}
        file = write(scratch / "status.yaml", thing("opfit.dev/v1alpha1", "Fleet", "bench", {"spec": spec}, ""))
        once(program, "fleet", "install", "-f", file, "--skip-checks", env=cluster.env)
        return lambda: once(program, "fleet", "status", "-f", file, env=cluster.env)

    chart = scratch / "chart"
    write(chart / "Chart.yaml", {"apiVersion": "v2", "name": "app", "version": "1.0.0"})
    objects = [workload(namespace=""), *(config_map("{}", f"c{at}", "") for at in range(9))]
    write(chart / "templates" / "all.yaml", *objects)
    with Cluster() as cluster, Kubelet(cluster):
        cluster.add_node("one")
        context = data(cluster.kubeconfig.read_text())["current-context"]
        for at in range(10):
            once("helm", "install", f"r{at}", chart, "-n", f"helm{at}", "--create-namespace", env=cluster.env)
        each_in_turn = "; ".join(f"helm status r{at} -n helm{at}" for at in range(10))
        ours, theirs = in_turns(
            installed(cluster, 10), lambda: once("sh", "-ec", each_in_turn, env=cluster.env), rounds=5
        )
        compare("10 releases", ours, theirs)
        growth("ten times the releases", ours, *in_turns(installed(cluster, 100), rounds=3))


BENCHES = {"fleet": fleet, "status": status}
