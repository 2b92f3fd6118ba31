import json
from concurrent.futures import ThreadPoolExecutor

from bench.controller import DEPLOYMENT
from bench.harness import compare, in_turns, once
from tests.support.cli import EXAMPLE_PROFILE, run
from tests.support.cluster import Cluster

NAMESPACES, WORKLOADS, REPLICAS = 20, 100, 5


def audit(opfit, scratch):
    """10,000 unfitted pods of 2,000 Deployments, beside `kubectl get pods -A -o json`"""
    with Cluster(controllers=False, scheduler=False) as cluster, ThreadPoolExecutor(8) as pool:

        def create(path, body, name, owner=None):
            metadata = {"name": name, "labels": DEPLOYMENT["spec"]["template"]["metadata"]["labels"]}
            if owner:
                reference = {key: owner[key] for key in ("apiVersion", "kind")}
                metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
            return cluster.call("POST", path, {"metadata": metadata, "spec": body["spec"]})

        def fill(namespace):
            cluster.add_namespace(namespace)
            core, apps = f"/api/v1/namespaces/{namespace}", f"/apis/apps/v1/namespaces/{namespace}"
            cluster.call("POST", f"{core}/serviceaccounts", {"metadata": {"name": "widget-operator"}})
            for number in range(WORKLOADS):
                deployment = create(f"{apps}/deployments", DEPLOYMENT, f"app{number}")
                replica_set = create(f"{apps}/replicasets", DEPLOYMENT, f"app{number}-1", deployment)
                for at in range(REPLICAS):
                    create(f"{core}/pods", DEPLOYMENT["spec"]["template"], f"app{number}-1-{at}", replica_set)

        list(pool.map(fill, (f"team-{number}" for number in range(NAMESPACES))))
        ours = (opfit, "audit", "-p", EXAMPLE_PROFILE, "-o", "json", "--kubeconfig", cluster.kubeconfig)
        found = json.loads(run(*ours, check=False).stdout)["workloads"]
        assert [each["pods"] for each in found] == [REPLICAS] * NAMESPACES * WORKLOADS
        theirs = ("kubectl", "get", "pods", "-A", "-o", "json")
        costs = in_turns(lambda: once(*ours, may_fail=True), lambda: once(*theirs, env=cluster.env), rounds=3)
        compare("10,000 pods", *costs)


BENCHES = {"audit": audit}
