"""`fleet lock`: pin what the remote sources, and on request the images, are now."""

import os
from dataclasses import dataclass, field

from opfit.actions.mirror import MirrorOptions, run_mirror
from opfit.fleet.fleet import EVERYTHING, Fleet, Selection
from opfit.fleet.lock import Lock, Pin, Remote, read_lock, write_lock
from opfit.fleet.mirror import fits_of
from opfit.fleet.prepare import with_neighbours
from opfit.fleet.remotes import fetch_all, obtain_all, remotes_of, with_lock
from opfit.objects.reference import Reference
from opfit.profile.images import Route
from opfit.registry.plan import MirrorPlan, plan_transfers
from opfit.registry.transfers import Transfer
from opfit.results.codes import Code
from opfit.results.findings import Finding, has_errors
from opfit.system.activity import activity
from opfit.system.errors import OperationError
from opfit.system.files import scratch_directory


@dataclass(frozen=True)
class Locked:
    lock: Lock
    # The pins that are new, or whose content has changed.
    changed: list[Pin]
    # The selected sources that were not renewed, because other releases have them too.
    shared: list[Remote]
    # With an error among these, the lock file is as it was.
    findings: list[Finding] = field(default_factory=list)


def lock_fleet(
    fleet: Fleet,
    selection: Selection = EVERYTHING,
    *,
    images: bool = False,
    insecure: bool = False,
    renews: bool = True,
) -> Locked:
    """Writes the lock. A pin that anything outside the selection may use stays, and so do the images unless asked for.

    Without `renews`, every pin that is still used stays, and only new ones are made, for images if the lock has any.
    """
    former = read_lock(fleet) or Lock()
    known = {pin.source: pin for pin in former.sources}
    chosen, remotes = remotes_of(fleet.selected(selection).members), remotes_of(fleet.members)
    shared = remotes_of(each for each in fleet.members if not selection.covers(each.cluster, each.name))
    renewed = chosen.keys() - shared.keys() if renews else set()
    kept = [known[remote] for remote in remotes if remote in known and remote not in renewed]
    fetched = fetch_all(remote for remote in remotes if remote not in known or remote in renewed)
    lock, findings = Lock([*kept, *fetched], former.images, former.users), list[Finding]()
    if images or (former.images and not renews):
        obtain_all(kept, fleet)
        ready = with_neighbours(with_lock(fleet, Lock(lock.sources)))
        plan = plan_transfers(fits_of(ready.selected(selection)))
        findings = [each for each in plan.findings if each.code != Code.IMAGE_UNPINNED]
        if has_errors(findings):
            return Locked(former, [], [], findings)
        pinned = _image_pins(plan.transfers, Lock() if renews else former, insecure)
        others = former if selection.clusters or selection.releases else Lock()
        users = {name: user for name, user in pinned.users.items() if name not in others.images} | others.users
        lock = Lock(lock.sources, pinned.images | others.images, users)
    write_lock(fleet, lock)
    return Locked(
        lock,
        [pin for pin in fetched if pin != known.get(pin.source)],
        [pin.source for pin in kept if renews and pin.source in chosen],
        findings,
    )


def _image_pins(transfers: list[Transfer], known: Lock, insecure: bool) -> Lock:
    """The digest and user of each image. Those that are not `known` are asked of their registries."""
    choices = [_where_to_ask(each) for each in transfers if each.route is not Route.KEEP and not each.digest]
    digests = {each.normal: known.images[each.normal] for own in choices for each in own if each.normal in known.images}
    users = {name: user for name, user in known.users.items() if name in digests}
    if not (choices := [own for own in choices if not any(each.normal in digests for each in own)]):
        return Lock([], digests, users)
    asked = MirrorPlan({Transfer(image, image, Route.NONE): [] for images in choices for image in images}, [])
    with scratch_directory() as scratch, activity("asking the registries for the images' digests"):
        result = run_mirror(asked, MirrorOptions(lock=os.path.join(scratch, "lock.yaml"), insecure=insecure))
    outcomes = {outcome.transfer.source: outcome for outcome in result.outcomes}
    problems = []
    for images in choices:
        if found := next((image for image in images if outcomes[image].digest), None):
            digests[found.normal] = outcomes[found].digest
            if (user := outcomes[found].user) is not None:
                users[found.normal] = user
        elif failure := outcomes[images[-1]].failure:
            problems.append(f"{images[-1]}: {failure.detail}")
    if problems:
        raise OperationError("\n".join(["these images cannot be pinned, so the lock is as it was:", *problems]))
    return Lock([], digests, users)


def _where_to_ask(transfer: Transfer) -> list[Reference]:
    """The names under which to look an image up. An override's target may hold its own, which is then what runs."""
    if transfer.route is Route.IN_PLACE:
        return [transfer.target]
    return [transfer.target, transfer.source] if transfer.route is Route.OVERRIDE else [transfer.source]
