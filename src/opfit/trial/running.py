"""Running an operator again and again in one cluster, each time from nothing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from opfit.cluster.discovery import CLAIM, POD
from opfit.cluster.errors import ApiError
from opfit.fitting import Fitted
from opfit.objects.resource import Body, Resource
from opfit.system.activity import activity
from opfit.trial.cleaning import Cleaner, delete_at_once
from opfit.trial.clock import Clock, TimedOut
from opfit.trial.creating import Creator
from opfit.trial.nodes import Nodes
from opfit.trial.observation import ImageKeys, Observation
from opfit.trial.run import Patience, TrialRun
from opfit.trial.staging import stage
from opfit.trial.tracking import TRACKED_KINDS, Tracker, uid_of
from opfit.trial.venue import Venue

_FULL_PATIENCE = Patience()
_SECONDS_TO_STOP = 30


class Runner:
    """Runs operators in a venue, one run after another. `runs` counts them."""

    def __init__(self, venue: Venue, clock: Clock, cleaner: Cleaner, nodes: Nodes) -> None:
        self.venue, self.client, self.clock, self.nodes = venue, venue.client, clock, nodes
        self.creator, self.tracker = Creator(venue.client), Tracker(venue.client, cleaner.earlier)
        self.runs = 0
        self._cleaner = cleaner
        self._image_keys: ImageKeys | None = None

    def run(
        self, fitted: Fitted, purpose: str, patience: Patience = _FULL_PATIENCE, *, is_idle: bool = False
    ) -> Observation:
        """Runs the objects afresh. With `is_idle`, the operator gets no custom resource, and need only start."""
        self.clock.pause()
        doing = f"run {self.runs + 1}, {purpose}"
        with activity(doing) as update:
            staging = stage(fitted, self.venue.provide, has_probes=not is_idle)
            if is_idle:
                staging.late.clear()
            if self.runs:
                self.end_run()
            self.runs += 1
            self.nodes.label(staging.real_node_labels, real=True)
            run = TrialRun(self.creator, self.clock, self.tracker, self.nodes, staging, patience)
            try:
                for state in run.states():
                    update(f"{doing}: {state}")
                    self.clock.pause()
            except TimedOut:
                run.cut_short(f"had not settled when --timeout ended the trial after {self.clock.seconds:g} seconds")
            observed = run.observed(self._image_keys)
            self._image_keys = observed.image_keys
            return observed

    def end_run(self) -> None:
        """Removes all that the last run has made. The operator goes first, or it would make it again."""
        self._cleaner.remove_interceptors()
        started = time.monotonic()
        while live := [each for each in self.tracker.live() if each.kind != CLAIM.name]:
            if self.clock.has_waited(_SECONDS_TO_STOP, started):
                break
            for kind in TRACKED_KINDS:
                for each in (each for each in live if each.kind == kind.name):
                    if kind == POD and each.body["spec"].get("nodeName") == self.nodes.real:
                        self._stop(each)
                    else:
                        delete_at_once(self.client, kind, each.body)
            time.sleep(0.2)
        self._cleaner.clean_run()
        started = time.monotonic()
        while not self._cleaner.is_clean() and not self.clock.has_waited(_SECONDS_TO_STOP, started):
            time.sleep(0.2)
        self.tracker.forget()

    def _stop(self, pod: Resource) -> None:
        """Deletes a real pod. The kubelet removes it once its processes have ended."""
        with suppress(ApiError):
            if pod.body["metadata"].get("finalizers"):
                self.client.patch(POD, pod.name, pod.namespace, {"metadata": {"finalizers": None}})
            if "deletionTimestamp" not in pod.body["metadata"]:
                self.client.request("DELETE", POD.path(pod.namespace, pod.name), {"gracePeriodSeconds": 1})


@contextmanager
def open_runner(venue: Venue, clock: Clock, given_nodes: Sequence[Body], labels: dict[str, str]) -> Iterator[Runner]:
    """Sets up the nodes, and cleans a user's cluster afterwards. Without `given_nodes`, simulated ones get `labels`."""
    cleaner, nodes = Cleaner(venue.client), Nodes(venue.client, given_nodes)
    runner = Runner(venue, clock, cleaner, nodes)
    try:
        nodes.set_up()
        cleaner.lasting.update(map(uid_of, nodes.created))
        nodes.label({} if given_nodes else labels, real=False)
        while not nodes.are_guarded():
            clock.pause()
        yield runner
    finally:
        if venue.sandbox is None:
            with activity("cleaning the cluster"):
                runner.end_run()
                cleaner.clean_all()
                nodes.restore()
        runner.tracker.stop()
