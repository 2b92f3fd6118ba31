"""What registries in production do: clean up, go silent, limit names, and refuse what nobody created."""

import json
import threading
import time

import pytest

from opfit.actions.mirror import MirrorOptions, plan_mirror, run_mirror
from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.objects.reference import parse_reference
from opfit.profile.profile import Profile
from opfit.registry.failures import at_target, from_complaint
from opfit.results.codes import Code
from tests.registry.support import (
    APP,
    BASE,
    HELPER,
    assert_mirrored,
    mirror_by,
    mirrored,
    operator,
    profile,
    references,
)
from tests.support import registry as images
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import thing, workload, write
from tests.support.registry import Answer, Relay

CONTROL = images.image(images.layer("untagged"))


@pytest.mark.parametrize("route", ["direct", "directory"])
def test_images_that_are_pulled_by_digest_survive_a_clean_up(source, private, tmp_path, route):
    index = images.multi_platform("i")
    # The second loses its tag to the third.
    names = (f"{source.put('only-digest', index)}@{index.digest}", f"{source.put('two:1', APP)}@{APP.digest}")
    arguments = (operator(tmp_path, *names, source.put("two:1", HELPER)), "--mirror", f"{source.host}={private.host}")
    mirror_by(route, arguments, tmp_path / "d")
    control = private.put("two", CONTROL)
    private.collect_garbage()
    assert private.digest(f"{control}@{CONTROL.digest}") is None
    assert_mirrored(private, arguments, index, APP, HELPER)
    expected = {each.digest.replace("sha256:", "digest-") for each in (index, *index.parts)}
    assert set(private.tags("only-digest")) == expected


def test_a_locked_image_survives_a_clean_up_after_its_tag_has_moved(source, private, tmp_path):
    arguments = (operator(tmp_path, source.put("app:1", APP)), "--mirror", private.host)
    opfit("mirror", *arguments, "--lock", tmp_path / "old.yaml")
    source.put("app:1", HELPER)
    opfit("mirror", *arguments)
    private.collect_garbage()
    assert_mirrored(private, (*arguments, "-p", tmp_path / "old.yaml"), APP)


@pytest.mark.parametrize("route", ["direct", "directory"])
def test_a_clean_up_leaves_every_platform_and_a_second_run_mends_what_an_earlier_one_broke(
    source, private, tmp_path, route
):
    whole, broken = images.multi_platform("whole"), images.multi_platform("broken")
    mirror = ("--mirror", f"{source.host}={private.host}")
    mirror_by(route, (operator(tmp_path, source.put("whole:1", whole)), *mirror), tmp_path / "d")
    private.put("broken:1", broken)
    private.collect_garbage()
    assert private.holds(f"{private.host}/whole:1", whole)
    arguments = (operator(tmp_path, source.put("broken:1", broken)), *mirror)
    assert "lacks a platform" in opfit("mirror", *arguments, "--verify", status=1).stderr
    mirror_by(route, arguments, tmp_path / "d")
    private.collect_garbage()
    assert_mirrored(private, arguments, broken)


def test_what_held_a_tag_is_kept_with_a_warning_unless_opfit_put_it_there(source, private, tmp_path):
    theirs = images.multi_platform("theirs")
    private.put("app:1", theirs)
    arguments = (operator(tmp_path, source.put("app:1", APP)), "--mirror", f"{source.host}={private.host}")
    assert mirrored(*arguments) == (["copied"], ["image-tag-taken"])
    source.put("app:1", HELPER)
    assert mirrored(*arguments) == (["copied"], [])
    private.collect_garbage()
    for kept in (theirs, APP):
        assert private.holds(f"{private.host}/app:{kept.digest.replace('sha256:', 'digest-')}", kept)
    assert_mirrored(private, arguments, HELPER)


def test_an_image_that_was_pushed_untagged_verifies_and_gets_its_tag_without_its_source(source, target, tmp_path):
    target.put("app", APP)
    source.stop()
    arguments = (operator(tmp_path, f"{source.host}/app@{APP.digest}"), "--mirror", f"{source.host}={target.host}")
    assert mirrored(*arguments, "--verify") == mirrored(*arguments) == (["present"], [])
    assert len(target.tags("app")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("route", ["direct", "directory"])
def test_a_layer_that_stalls_is_tried_again(source, target, tmp_path, route):
    stalls, release = [True], threading.Event()

    def stall_once(path, body, write):
        write(body[:100])
        if BASE.digest in path and stalls and stalls.pop():
            release.wait(300)
        write(body[100:])

    with Relay(source) as relay:
        relay.send = stall_once
        source.put("app:1", APP)
        arguments = (operator(tmp_path, f"{relay.host}/app:1"), "--mirror", target.host)
        mirror_by(route, arguments, tmp_path / "d", "--idle-timeout", "2s")
        release.set()
    assert relay.requests.count(("GET", f"/v2/app/blobs/{BASE.digest}")) >= 2
    assert_mirrored(target, arguments, APP)


def fitted(file, **images):
    return render(Release(sources=[str(file)], profile=Profile({"images": images})), complete=True)


def test_a_registry_that_stays_silent_fails_and_frees_the_directory(source, tmp_path, monkeypatch):
    monkeypatch.setattr("opfit.registry.crane.RETRY_WAITS", (0,))
    release = threading.Event()
    with Relay(source) as relay:
        relay.intercept = lambda _, path: BASE.digest in path and release.wait(300) and None
        source.put("app:1", APP)
        plan = plan_mirror([fitted(operator(tmp_path, f"{relay.host}/app:1"))], MirrorOptions(dry_run=True))
        [outcome] = run_mirror(plan, MirrorOptions(to_dir=str(tmp_path / "d"), idle_timeout=0.5)).outcomes
        assert (outcome.failure.cause, "--idle-timeout" in outcome.failure.fix) == ("unreachable", True)
        release.set()
        assert run_mirror(plan, MirrorOptions(to_dir=str(tmp_path / "d"))).succeeded


@pytest.mark.slow
@pytest.mark.parametrize("route", ["direct", "directory"])
def test_a_slow_layer_is_not_idle(source, target, tmp_path, route):
    layer = images.layer("slow", 2**21)

    def trickle(path, body, write):
        for start in range(0, len(body), 2**16):
            write(body[start : start + 2**16])
            time.sleep(0.12 if layer.digest in path else 0)

    with Relay(source) as relay:
        relay.send = trickle
        source.put("app:1", images.image(layer))
        arguments = (operator(tmp_path, f"{relay.host}/app:1"), "--mirror", target.host)
        mirror_by(route, arguments, tmp_path / "d", "--idle-timeout", "3s")
    assert relay.requests.count(("GET", f"/v2/app/blobs/{layer.digest}")) == 1


@pytest.mark.parametrize(
    "file, share, others_stay", [("index.json", 0.7, True), ("index.json", 0, False), ("oci-layout", 0.5, True)]
)
def test_a_truncated_index_is_mended(source, target, tmp_path, file, share, others_stay):
    layout = tmp_path / "d"
    with Relay(source) as relay:
        source.put("another:1", HELPER), source.put("app:1", APP)
        opfit("mirror", operator(tmp_path, f"{relay.host}/another:1", f"{relay.host}/app:1"), "--to-dir", layout)
        text = (layout / file).read_text()
        (layout / file).write_text(text[: int(len(text) * share)])
        arguments = (operator(tmp_path, f"{relay.host}/app:1"), "--mirror", target.host)
        assert "repeat the --to-dir run" in opfit("mirror", *arguments, "--from-dir", layout, status=2).stderr
        relay.requests.clear()
        assert "[layout-mended]" in opfit("mirror", *arguments, "--to-dir", layout).stderr
    assert not any("/blobs/" in path for _, path in relay.requests)
    assert ("another:1" in (layout / "index.json").read_text()) == others_stay
    opfit("mirror", *arguments, "--from-dir", layout)
    assert_mirrored(target, arguments, APP)


def test_flatten_serves_a_registry_that_limits_the_depth_of_names(source, target, tmp_path):
    with Relay(target) as relay:
        relay.intercept = lambda _, path: len(path.split("/blobs/")[0].split("/manifests/")[0].split("/")) > 4 and 400
        file = operator(tmp_path, source.put("acme/team/app:1", APP))
        opfit("mirror", file, "--mirror", f"{relay.host}/infra", status=1)
        arguments = (
            file,
            "-p",
            profile(tmp_path, images={"mirrors": [{"to": f"{relay.host}/infra", "flatten": True}]}),
        )
        opfit("mirror", *arguments)
    assert references(*arguments) == [f"{relay.host}/infra/127.0.0.1-{source.port}-acme-team-app:1"]
    assert_mirrored(target, arguments, APP)


def refusal(status, code, message):
    return Answer(status, {"errors": [{"code": code, "message": message}]})


ECR = refusal(404, "NAME_UNKNOWN", "The repository with name 'infra/app' does not exist in the registry with id '1'")
HARBOR = refusal(401, "UNAUTHORIZED", "project infra not found: project infra not found")


@pytest.mark.parametrize("digest", ["", f"@{APP.digest}"], ids=["tag", "digest"])
@pytest.mark.parametrize(
    "answer, cause, fix",
    [
        (ECR, "repository-missing", "aws ecr create-repository --repository-name infra/app"),
        (HARBOR, "project-missing", "create the Harbor project infra at"),
        (refusal(401, "UNAUTHORIZED", "unauthorized to access repository: infra/app"), "denied", "crane auth login"),
    ],
)
def test_a_target_that_must_be_created_first_has_its_own_cause(source, target, tmp_path, digest, answer, cause, fix):
    with Relay(target) as relay:
        relay.intercept = lambda _, path: path != "/v2/" and answer
        arguments = (
            operator(tmp_path, source.put("app:1", APP) + digest),
            "--mirror",
            f"{source.host}={relay.host}/infra",
        )
        done = opfit("mirror", *arguments, "-o", "json", status=1)
    assert (json.loads(done.stdout)["images"][0]["failure"]["cause"], fix in done.stderr) == (cause, True)


def test_the_same_answers_from_a_source_are_no_reason_to_create_anything(source, target, tmp_path):
    with Relay(source) as relay:
        relay.intercept = lambda _, path: {"ecr": ECR, "harbor": HARBOR}.get(path.split("/")[2])
        file = operator(tmp_path, f"{relay.host}/ecr:1", f"{relay.host}/harbor:1")
        rows = opfit_json("mirror", file, "--mirror", target.host, status=1)["images"]
    assert [row["failure"]["cause"] for row in rows] == ["not-found", "denied"]


@pytest.mark.parametrize(
    "image, complaint, fix",
    [
        (
            "1.dkr.ecr.eu-west-1.amazonaws.com/a",
            "NAME_UNKNOWN: does not exist in the registry with id",
            "name a --region eu-west-1",
        ),
        ("registry.test/a", "NAME_UNKNOWN: no such repository", "create the repository a at registry.test"),
        ("harbor.test/a", "BAD_REQUEST: invalid repository name: a", "use harbor.test/PROJECT/a"),
    ],
)
def test_the_fix_names_what_to_create(image, complaint, fix):
    target = parse_reference(image)
    failure = from_complaint(
        f"Error: POST https://{target.registry}/v2/a/blobs/uploads/: {complaint}", (target.registry,)
    )
    assert fix in at_target(failure, target).fix


def test_extra_images_are_copied_and_locked_without_a_source(source, target, tmp_path):
    arguments = ("-p", profile(tmp_path, images={"extra": [source.put("helper:1", HELPER)]}))
    opfit("mirror", *arguments, "--mirror", f"{source.host}={target.host}", "--lock", tmp_path / "lock.yaml")
    assert target.holds(f"{target.host}/helper:1", HELPER)
    assert HELPER.digest in (tmp_path / "lock.yaml").read_text()
    assert "give a SOURCE" in opfit("mirror", "--mirror", target.host, status=2).stderr


def test_an_image_that_a_lock_lacks_is_a_warning_unless_the_lock_is_being_written(source, tmp_path):
    lock = profile(tmp_path, images={"digests": {"other.test/a:1": HELPER.digest}})
    arguments = (operator(tmp_path, source.put("app:1", APP)), "-p", lock)
    assert mirrored(*arguments, "--lock", tmp_path / "new.yaml", "--strict") == (["resolved"], [])
    assert "image-unpinned" in opfit("mirror", *arguments, "--dry-run", "--strict", status=1).stderr


def test_releases_with_different_profiles_share_their_images(source, target, tmp_path):
    file = operator(tmp_path, source.put("app:1", APP))
    fits = [fitted(file, mirrors=[{"from": source.host, "to": f"{target.host}/{path}"}]) for path in "aab"]
    result = run_mirror(plan_mirror(fits))
    assert [str(each.transfer.target) for each in result.outcomes] == [f"{target.host}/{path}/app:1" for path in "ab"]
    assert all(target.holds(str(each.transfer.target), APP) for each in result.outcomes)


def test_two_releases_may_not_send_different_images_to_one_name(tmp_path):
    fits = [
        fitted(operator(tmp_path, f"{host}/app:1"), mirrors=[{"from": host, "to": "m.test"}])
        for host in ("a.test", "b.test")
    ]
    result = run_mirror(plan_mirror(fits))
    assert ([each.code for each in result.plan.findings], result.outcomes, result.succeeded) == (
        [Code.IMAGE_COLLISION],
        [],
        False,
    )


def test_a_registry_prefix_with_no_known_image_is_a_warning_until_the_profile_lists_one(tmp_path):
    file = write(tmp_path / "a.yaml", workload({"args": ["--image-registry=a.test/team"]}))
    assert mirrored_codes(file) == ["image-tag-unknown"]
    assert mirrored_codes(file, "-p", profile(tmp_path, images={"extra": ["a.test/team/x:1"]})) == []


def test_an_operator_may_add_a_tag_to_a_name_that_it_is_handed_and_the_kubelet_adds_none(tmp_path):
    volumes = {"volumes": [{"name": "model", "image": {"reference": "a.test/team/model"}}]}
    assert mirrored_codes(write(tmp_path / "a.yaml", workload({"image": "a.test/team/app"}, volumes))) == []
    file = write(tmp_path / "b.yaml", workload({"env": [{"name": "AGENT_IMAGE", "value": "a.test/team/agent"}]}))
    result = opfit_json("mirror", file, "--mirror", "m.test", "--dry-run")
    assert [each["code"] for each in result["findings"]] == ["image-tag-unknown"]
    assert "a.test/team/agent" in [row["source"] for row in result["images"]]
    assert mirrored_codes(file, "-p", profile(tmp_path, images={"extra": ["a.test/team/agent:latest"]})) == []
    assert mirrored_codes(file, "-p", profile(tmp_path, images={"keep": ["a.test/team/agent"]})) == []


def test_a_helm_release_that_is_not_opened_is_a_warning_and_no_empty_success(tmp_path):
    release = thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", "spec: {chart: {spec: {chart: app}}}")
    release["spec"]["values"] = {"image": {"repository": "m.test/ghcr.io/a/app"}}
    assert mirrored_codes(write(tmp_path / "a.yaml", release)) == ["release-unopened"]


def mirrored_codes(*arguments):
    return [each["code"] for each in opfit_json("mirror", *arguments, "--mirror", "m.test", "--dry-run")["findings"]]
