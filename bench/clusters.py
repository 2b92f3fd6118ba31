from bench.files import by_size
from bench.harness import compare, growth, in_turns, once
from opfit.sources.load import load_sources
from tests.support import corpus
from tests.support.cli import EXAMPLE, EXAMPLE_PROFILE
from tests.support.cluster import Cluster, node_object
from tests.support.objects import write


def with_namespaces(cluster, name):
    for namespace in {each.namespace for each in load_sources([corpus.source(name)])} - {"", "default"}:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})


def check(opfit, scratch):
    """the three largest files, beside `kubectl apply --server-side --dry-run=server`"""
    with Cluster(controllers=False, scheduler=False) as cluster:
        for name in by_size()[:3]:
            with_namespaces(cluster, name)
            source = corpus.source(name)
            peer = ("kubectl", "apply", "--server-side", "--dry-run=server", "-f", source)
            compare(
                name,
                *in_turns(
                    lambda own=source: once(opfit, "check", own),
                    lambda peer=peer: once(*peer, env=cluster.env),
                    rounds=3,
                ),
            )
    for count in (500, 5000):
        nodes = [
            node_object(f"n{at}", {"pool": "infra" if at % 2 else "other"}, ["dedicated=infra:NoSchedule"])
            for at in range(count)
        ]
        write(scratch / f"{count}.yaml", {"apiVersion": "v1", "kind": "List", "items": nodes})
    attempts = (
        lambda n=n: once(opfit, "check", EXAMPLE, "-p", EXAMPLE_PROFILE, "--nodes", scratch / f"{n}.yaml")
        for n in (500, 5000)
    )
    growth("500 to 5,000 nodes", *in_turns(*attempts, rounds=3))


def install(opfit, scratch):
    """--no-wait with its checks, on the three with the most objects, beside `kubectl apply --server-side`"""

    def on_a_new_cluster(name, *command):
        with Cluster(controllers=False, scheduler=False) as cluster:
            for node in "abc":
                cluster.add_node(node)
            with_namespaces(cluster, name)
            # kubectl fails on a custom resource whose CRD is new, and would need a second run. Only its first is timed.
            return once(*command, env=cluster.env, may_fail=command[0] == "kubectl")

    names = corpus.DISTRIBUTIONS if corpus.CORPUS.is_dir() else ()
    # A distribution whose objects need its own webhook cannot be installed where no pod runs, by either tool.
    plain = [name for name in names if name != "knative-serving"]
    for name in sorted(plain, key=lambda name: -len(load_sources([corpus.source(name)])))[:3]:
        source = corpus.source(name)
        ours, peer = (
            (opfit, "install", source, "--name", name, "--no-wait"),
            ("kubectl", "apply", "--server-side", "-f", source),
        )
        attempts = (lambda command=command, name=name: on_a_new_cluster(name, *command) for command in (ours, peer))
        compare(name, *in_turns(*attempts, rounds=3))


BENCHES = {"check": check, "install": install}
