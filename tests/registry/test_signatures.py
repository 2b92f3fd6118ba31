"""`--signatures`, with the real cosign and with each way in which a registry keeps what refers to an image."""

import os
import subprocess

import pytest

from tests.registry.support import APP, mirror_by, mirrored, operator, references
from tests.support import registry as images
from tests.support import tools
from tests.support.in_process import opfit
from tests.support.proxy import Proxy
from tests.support.registry import Answer, Relay

FIRST, SECOND, OWN = (images.layer(name) for name in ("first", "second", "own"))


def cosign_tag(subject, suffix=".sig"):
    return subject.digest.replace(":", "-") + suffix


@pytest.fixture
def cosign(tmp_path):
    """It has a local key and an empty trusted root. Anything beyond loopback would go to a proxy that refuses it."""
    (tmp_path / "root.json").write_text('{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}')
    with Proxy() as outside:

        def run(*arguments):
            env = {
                "COSIGN_PASSWORD": "",
                "HOME": str(tmp_path),
                "HTTPS_PROXY": outside.address,
                "HTTP_PROXY": outside.address,
                "NO_PROXY": "",
                "no_proxy": "",
            }
            command = [tools.program("cosign"), *arguments]
            return subprocess.run(
                command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True, timeout=120
            )

        run("generate-key-pair").check_returncode()
        yield run
    assert outside.asked == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("as_referrer", "route"), [("true", "directory"), ("false", "direct")], ids=["referrer", "tag"]
)
def test_cosign_verifies_the_copy(cosign, source, private, tmp_path, as_referrer, route):
    index, options = images.multi_platform("signed"), [f"--new-bundle-format={as_referrer}"]
    name = source.put("app:1", index)
    signed = cosign(
        "sign",
        "--yes",
        "--key=cosign.key",
        "--use-signing-config=false",
        "--tlog-upload=false",
        *options,
        f"{name}@{index.digest}",
    )
    assert signed.returncode == 0, signed.stderr
    if as_referrer == "true":
        options.append("--trusted-root=root.json")
    arguments = (operator(tmp_path, name), "--mirror", private.host)
    verify = ("verify", "--key=cosign.pub", "--insecure-ignore-tlog", *options, *references(*arguments))
    opfit("mirror", *arguments)
    assert cosign(*verify).returncode != 0
    assert mirror_by(route, arguments, tmp_path / "d", "--signatures")[1] == []
    source.stop()
    verified = cosign(*verify)
    assert verified.returncode == 0, verified.stderr
    assert mirrored(*arguments, "--verify", "--signatures") == (["present"], [])


def serve_referrers(relay, listed):
    """The referrers API, with one entry on each page."""

    def answer(_, path):
        address, _, page = path.partition("?page=")
        if "/referrers/" not in address:
            return None
        entries, at = listed.get(address.rpartition("/")[2], []), int(page or 0)
        link = (("Link", f'<{address}?page={at + 1}>; rel="next"'),) if entries[at + 1 :] else ()
        return Answer(200, {"schemaVersion": 2, "manifests": [each.descriptor for each in entries[at : at + 1]]}, link)

    relay.intercept = answer


@pytest.mark.parametrize("route", ["direct", "directory"])
def test_referrers_come_from_the_api_with_those_of_platforms_and_their_own(source, target, tmp_path, route):
    index = images.multi_platform("i")
    bill, scan = images.artifact(FIRST, subject=index), images.artifact(SECOND, subject=index)
    of_bill, of_platform = images.artifact(OWN, subject=bill), images.artifact(OWN, subject=index.parts[1])
    attestation = images.artifact(FIRST)
    source.put("app:1", index), source.put(f"app:{cosign_tag(index.parts[0], '.att')}", attestation)
    for each in (bill, scan, of_bill, of_platform):
        source.put("app", each)
    listed = {index.digest: [bill, scan], bill.digest: [of_bill], index.parts[1].digest: [of_platform]}
    with Relay(source, token="t0ken") as origin, Relay(target) as pushes:
        serve_referrers(origin, listed)
        arguments = (operator(tmp_path, f"{origin.host}/app:1"), "--mirror", f"{origin.host}={pushes.host}")
        mirror_by(route, arguments, tmp_path / "d", "--signatures")
        pushes.requests.clear()
        assert (mirrored(*arguments, "--signatures"), pushes.writes) == ((["present"], []), [])
    assert target.holds(f"{target.host}/app:{cosign_tag(index.parts[0], '.att')}", attestation)
    for subject, referrers in listed.items():
        entries = target.manifest(f"{target.host}/app:{subject.replace(':', '-')}")["manifests"]
        assert {entry["digest"] for entry in entries} == {each.digest for each in referrers}
        assert all(target.holds(f"{target.host}/app@{each.digest}", each) for each in referrers)


@pytest.mark.parametrize(
    "at_target, afterwards, codes",
    [
        ([FIRST], [FIRST, SECOND], []),
        ([FIRST, SECOND, OWN], [FIRST, SECOND, OWN], []),
        ([FIRST, OWN], [FIRST, OWN], ["signature-missing"]),
    ],
    ids=["older", "countersigned", "diverged"],
)
def test_the_users_own_signatures_are_never_replaced(source, target, tmp_path, at_target, afterwards, codes):
    tag = f"app:{cosign_tag(APP)}"
    source.put(tag, images.artifact(FIRST, SECOND))
    name = target.put(tag, images.artifact(*at_target))
    arguments = (operator(tmp_path, source.put("app:1", APP)), "--mirror", f"{source.host}={target.host}")
    assert mirrored(*arguments, "--signatures")[1] == codes
    assert target.holds(name, images.artifact(*afterwards))


def test_an_unsigned_image_is_a_warning_and_a_refused_lookup_is_a_failure(source, target, tmp_path):
    with Relay(source) as relay:
        source.put("app:1", APP)
        arguments = (operator(tmp_path, f"{relay.host}/app:1"), "--mirror", target.host, "--signatures")
        assert mirrored(*arguments, "--strict", status=1) == (["copied"], ["signature-missing"])
        relay.intercept = lambda _, path: "/referrers/" in path and 403
        assert mirrored(*arguments, status=1) == (["failed"], [])


def test_a_directorys_signatures_are_verified_and_checked_for_damage(source, target, tmp_path):
    source.put(f"app:{cosign_tag(APP)}", images.artifact(FIRST))
    arguments, layout = (operator(tmp_path, source.put("app:1", APP)), "--mirror", target.host), tmp_path / "d"
    opfit("mirror", *arguments)
    opfit("mirror", *arguments, "--signatures", "--to-dir", layout)
    assert f"lacks {cosign_tag(APP)}" in opfit("mirror", *arguments, "--verify", "--from-dir", layout, status=1).stderr
    (layout / "blobs" / FIRST.digest.replace(":", "/")).write_bytes(b"")
    assert "is damaged" in opfit("mirror", *arguments, "--from-dir", layout, status=1).stderr
