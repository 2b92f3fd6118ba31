import statistics
import time

from bench.controller import DEPLOYMENT, SPEC
from tests.policy.support import exported, policy_cluster, wait_for_policies
from tests.support.controller import Controller, install_manifests
from tests.support.objects import profile_document

ROUNDS, PODS = 100, 5
# Neither a policy nor the webhook is asked about the pods of this namespace.
PLAIN = "kube-system"
LARGE = SPEC | {
    "images": {
        "mirrors": [*SPEC["images"]["mirrors"], *({"from": f"r{at}.test", "to": f"m.test/{at}"} for at in range(49))],
        "digests": {f"r{at % 49}.test/app{at}:1": f"sha256:{at:064}" for at in range(500)},
    }
}
TITLES = {
    "policy": "the policy",
    "large": "50 mirrors, 500 digests",
    "enforced": "the policy and --enforce",
    "webhook": "the webhook",
}


def policy(opfit, scratch):
    """one pod create through the API server, in namespaces with and without admission"""
    template = DEPLOYMENT["spec"]["template"]
    pod = template | {"metadata": template["metadata"] | {"generateName": "p-"}}
    with policy_cluster(controllers=False, scheduler=False) as cluster:
        for name in TITLES:
            cluster.add_namespace(name)
        for name in (PLAIN, *TITLES):
            cluster.call(
                "POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "widget-operator"}}
            )
        for name, spec, enforce in (("policy", SPEC, None), ("large", LARGE, None), ("enforced", SPEC, "deny")):
            export = exported(spec | {"namespaces": [name]}, name=name, enforce=enforce)
            cluster.apply(*(body for bodies in export.objects.values() for body in bodies))
        wait_for_policies(cluster)

        def seconds(name):
            started = time.perf_counter()
            created = cluster.call("POST", f"/api/v1/namespaces/{name}/pods", pod)
            spent = time.perf_counter() - started
            is_fitted = created["spec"]["containers"][0]["image"] != pod["spec"]["containers"][0]["image"]
            assert is_fitted == (name != PLAIN), name
            return spent

        def measure(names):
            times = {name: [] for name in names}
            for _ in range(ROUNDS):
                for name in names:
                    times[name] += [seconds(name) for _ in range(PODS)]
            plain = statistics.median(times.pop(PLAIN))
            for name, each in times.items():
                own = statistics.median(each)
                figures = f"{own * 1000:5.2f} ms   without {plain * 1000:5.2f} ms   {own / plain:.2f} times the time"
                print(f"  {TITLES[name]:26} {figures}", flush=True)

        measure([PLAIN, "policy", "large", "enforced"])
        # The webhook comes last, because the API server would send it the pods of the other namespaces too.
        install_manifests(cluster)
        cluster.apply(profile_document(SPEC | {"namespaces": ["webhook"]}))
        with Controller(cluster, program=opfit):
            time.sleep(5)
            measure([PLAIN, "webhook"])


BENCHES = {"policy": policy}
