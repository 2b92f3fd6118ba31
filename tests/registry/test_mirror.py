import json
import subprocess
import threading
from pathlib import Path

import pytest

from opfit.actions.mirror import mirror
from opfit.actions.release import Release
from opfit.registry.crane import Crane
from opfit.registry.oci import digest_tag
from tests.registry.support import APP, BASE, HELPER, assert_mirrored, operator, references
from tests.support import registry as images
from tests.support.cli import OPFIT, run
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import data, profile, write
from tests.support.processes import free_ports
from tests.support.registry import PASSWORD, Relay


def test_across_an_air_gap(source, target, tmp_path):
    arguments = (
        operator(tmp_path, source.put("a/app:1", APP), source.put("a/helper:1", HELPER)),
        "--mirror",
        target.host,
    )
    layout = tmp_path / "layout"
    opfit("mirror", *arguments, "--to-dir", layout)
    assert len(list((layout / "blobs/sha256").iterdir())) == len(
        {blob.digest for each in (APP, HELPER) for blob in each.everything()}
    )
    source.stop()
    opfit("mirror", *arguments, "--from-dir", layout)
    assert_mirrored(target, arguments, APP, HELPER)
    run("crane", "push", "--index", layout, f"{target.host}/read-by-another-tool")


@pytest.mark.parametrize("through_a_directory", [False, True])
def test_indexes_and_digests_arrive_byte_for_byte_in_a_registry_with_a_password(
    source, private, tmp_path, through_a_directory
):
    index, old = images.multi_platform("i"), images.multi_platform("d", images.DOCKER)
    pinned = f"{source.put('pinned:1', APP)}@{APP.digest}"
    source.put("pinned:1", HELPER)
    arguments = (
        operator(tmp_path, source.put("index:1", index), pinned, f"{source.put('old', old)}@{old.digest}"),
        "--mirror",
        private.host,
    )
    for flags in (["--to-dir", tmp_path / "d"], ["--from-dir", tmp_path / "d"]) if through_a_directory else ([],):
        opfit("mirror", *arguments, *flags)
    assert_mirrored(private, arguments, index, APP, old)
    assert private.digest(references(*arguments)[1].partition("@")[0]) == APP.digest


def test_a_second_run_uploads_nothing_and_a_dry_run_asks_nobody(source, target, tmp_path):
    with Relay(target) as relay:
        arguments = (operator(tmp_path, source.put("app:1", APP)), "--mirror", relay.host)
        [row] = opfit_json("mirror", *arguments, "--dry-run")["images"]
        assert (row["source"], row["target"], relay.requests) == (f"{source.host}/app:1", *references(*arguments), [])
        opfit("mirror", *arguments)
        relay.requests.clear()
        assert ([each["status"] for each in opfit_json("mirror", *arguments)["images"]], relay.writes) == (
            ["present"],
            [],
        )


def test_a_recipes_images_are_copied_too(tmp_path):
    cluster = data("{apiVersion: kafka.banzaicloud.io/v1beta1, kind: KafkaCluster, metadata: {name: k}, spec: {}}")
    arguments = (write(tmp_path / "k.yaml", cluster), "--mirror", "m.test")
    listed = {each["target"] for each in opfit_json("mirror", *arguments, "--dry-run")["images"]}
    assert (len(listed), listed) == (4, {each["reference"] for each in opfit_json("inspect", *arguments)["images"]})


def test_each_failure_has_its_cause_and_the_rest_go_on(source, target, tmp_path):
    with Relay(source) as relay:
        flaky = iter([503, 503])
        relay.intercept = lambda _, path: (
            {"limited": 429, "secret": 403}.get(path.split("/")[2]) or ("flaky/man" in path and next(flaky, None))
        )
        source.put("flaky:1", APP)
        names = [f"{relay.host}/{name}:1" for name in ("flaky", "missing", "secret", "limited")]
        arguments = (operator(tmp_path, *names, f"127.0.0.1:{free_ports(1)[0]}/down:1"), "--mirror", target.host)
        done = opfit("mirror", *arguments, "-o", "json", "--lock", tmp_path / "lock.yaml", status=1)
    causes = [each["failure"] and each["failure"]["cause"] for each in json.loads(done.stdout)["images"]]
    assert causes == [None, "not-found", "denied", "rate-limited", "unreachable"]
    assert (
        done.stderr.count("error: "),
        target.holds(references(*arguments)[0], APP),
        (tmp_path / "lock.yaml").exists(),
    ) == (4, True, False)


def test_a_wrong_password_is_denied_and_not_shown_and_verify_notices_a_deletion(source, private, tmp_path):
    arguments = (operator(tmp_path, source.put("app:1", APP)), "--mirror", private.host)
    private.log_in(tmp_path / "docker", "wrong-horse")
    said = opfit("mirror", *arguments, status=1).stderr
    assert ("denied" in said, "wrong-horse" in said, images.basic("wrong-horse") in said) == (True, False, False)
    private.log_in(tmp_path / "docker", PASSWORD)
    opfit("mirror", *arguments)
    source.stop()
    opfit("mirror", *arguments, "--verify")
    private.delete(f"{references(*arguments)[0]}@{APP.digest}")
    assert "not found" in opfit("mirror", *arguments, "--verify", status=1).stderr


def test_a_killed_run_resumes_and_a_damaged_directory_is_refused(source, target, tmp_path):
    layout, reached, release = tmp_path / "layout", threading.Event(), threading.Event()
    held = HELPER.parts[-1].digest
    with Relay(source) as relay, Relay(target) as pushes:
        relay.intercept = lambda _, path: held in path and (reached.set() or release.wait(60)) and None
        source.put("app:1", APP), source.put("helper:1", HELPER)
        arguments = (operator(tmp_path, f"{relay.host}/app:1", f"{relay.host}/helper:1"), "--mirror", pushes.host)
        with subprocess.Popen(
            [OPFIT, "mirror", *map(str, arguments), "--to-dir", layout], stderr=subprocess.PIPE, text=True
        ) as process:
            assert "app:1" in process.stderr.readline() and reached.wait(60)
            process.kill()
        release.set()
        relay.requests.clear()
        assert [each["status"] for each in opfit_json("mirror", *arguments, "--to-dir", layout)["images"]] == [
            "present",
            "saved",
        ]
        assert not any(BASE.digest in path for _, path in relay.requests)

        damaged = layout / "blobs" / "sha256" / held.partition(":")[2]
        damaged.write_bytes(damaged.read_bytes()[::-1])
        assert str(damaged) in opfit("mirror", *arguments, "--from-dir", layout, status=1).stderr
        assert pushes.writes == []
        opfit("mirror", *arguments, "--to-dir", layout)
        opfit("mirror", *arguments, "--from-dir", layout)
        assert_mirrored(target, arguments, APP, HELPER)


def test_a_lock_holds_when_a_tag_moves(source, target, tmp_path):
    file, lock = operator(tmp_path, source.put("app:1", APP)), tmp_path / "lock.yaml"
    opfit("mirror", file, "--lock", lock)
    assert data(lock.read_text())["spec"] == {
        "images": {"digests": {f"{source.host}/app:1": APP.digest}, "users": {f"{source.host}/app:1": ""}}
    }
    source.put("app:1", HELPER)
    arguments = (file, "--mirror", target.host, "-p", lock)
    assert f"has moved to {HELPER.digest}" in opfit("mirror", *arguments).stderr
    assert references(*arguments)[0].endswith(f"/app:1@{APP.digest}")
    assert_mirrored(target, arguments, APP)
    assert "since the last lock" in opfit("mirror", file, "--lock", lock).stderr
    assert "is not a lock" in opfit("mirror", file, "--lock", file, status=2).stderr


@pytest.mark.parametrize("where", [(), ("--to-dir", "d")], ids=["source", "directory"])
def test_a_lock_records_the_user_that_all_platforms_share(source, tmp_path, monkeypatch, where):
    def index(*users):
        built = (images.image(BASE, architecture=name, user=user) for name, user in zip("abc", users, strict=False))
        return images.index_of(*((each, {"platform": {"os": "linux", "architecture": "a"}}) for each in built))

    monkeypatch.chdir(tmp_path)
    same, mixed = source.put("same:1", index("65532:65532", "65532:65532")), source.put("mixed:1", index("1", ""))
    opfit("mirror", operator(tmp_path, same, mixed), "--lock", "lock.yaml", *where)
    assert data(Path("lock.yaml").read_text())["spec"]["images"]["users"] == {same: "65532:65532"}
    source.put("same:1", index("1", "2"))
    opfit("mirror", operator(tmp_path, same), "--lock", "lock.yaml", *where)
    assert list(data(Path("lock.yaml").read_text())["spec"]["images"]) == ["digests"]


def test_a_lock_of_format_v1alpha1_opens(tmp_path):
    lock = Path(__file__).parents[1] / "formats" / "lock-v1alpha1.yaml"
    assert references(operator(tmp_path, "nginx:1"), "-p", lock) == ["nginx:1@sha256:" + "ab" * 32]


@pytest.mark.parametrize(("token", "logins"), [("", []), ("t", ["auth"])])
def test_an_image_takes_one_copy_however_many_platforms_it_has(source, target, tmp_path, monkeypatch, token, logins):
    commands, run_once, image = [], Crane._run_once, images.multi_platform("a")
    monkeypatch.setattr(Crane, "_run_once", lambda *given: commands.append(given[1][0]) or run_once(*given))
    with Relay(target, token=token) as relay:
        sources = [str(operator(tmp_path, source.put("app:1", image)))]
        release = Release(sources=sources, profile=profile(None, "--mirror", relay.host))
        assert mirror(release).succeeded and commands == [*logins, "copy"]
        repository = references(*sources, "--mirror", target.host)[0].removesuffix(":1")
        assert all(target.holds(f"{repository}:{digest_tag(each.digest)}", each) for each in (*image.parts, image))
        commands.clear()
        assert mirror(release).succeeded and commands == [*logins, "digest", "validate"]
