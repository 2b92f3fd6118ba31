"""The stages that apply to a pod by itself, for admission, where there is time for nothing else."""

from opfit.fitting.context import Context
from opfit.fitting.discovery import discover
from opfit.fitting.images.finders import find_images
from opfit.fitting.images.fitting import move_images
from opfit.fitting.pods import fit_workload
from opfit.fitting.run import Run
from opfit.objects.resource import Body, Resource
from opfit.profile.profile import Profile, Settings
from opfit.results.findings import Finding

_ALONE = Context(is_whole=False)


def fit_pod(pod: Body, profile: Profile, settings: Settings) -> tuple[Body, list[Finding]]:
    """Gives `pod` itself where nothing changes. Its ServiceAccount's pull secrets are in it by now."""
    resource = Resource({"apiVersion": "v1", "kind": "Pod"} | pod)
    run = Run(discover([resource], _ALONE), profile)
    for workload in run.sites.workloads:
        fit_workload(run, workload, settings)
    if not run.mapper.is_empty:
        move_images(run, find_images([resource]))
    return {key: resource.body[key] for key in pod} if run.log.changes else pod, run.findings
