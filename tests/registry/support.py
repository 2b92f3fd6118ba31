from tests.support import registry as images
from tests.support.in_process import opfit, opfit_json, rendered
from tests.support.objects import pod_of, workload, write

BASE = images.layer("base")
APP, HELPER = images.image(BASE, images.layer("app")), images.image(BASE, images.layer("helper"))


def operator(directory, first, *others):
    env = [{"name": f"RELATED_IMAGE_{at}", "value": each} for at, each in enumerate(others)]
    return write(directory / "operator.yaml", workload({"image": first, "env": env}))


def references(*arguments):
    container = pod_of(rendered(*arguments)[0])["containers"][0]
    return [container["image"], *(each["value"] for each in container["env"])]


def assert_mirrored(target, arguments, *manifests):
    assert [target.holds(*pair) for pair in zip(references(*arguments), manifests, strict=True)] == [True] * len(
        manifests
    )


def mirrored(*arguments, **options):
    """The status of each image, and the codes of the findings."""
    result = opfit_json("mirror", *arguments, **options)
    return [each["status"] for each in result["images"]], [each["code"] for each in result["findings"]]


def mirror_by(route, arguments, directory, *flags):
    """`flags` go to the step that reads the source. Gives what that step gave."""
    if route == "direct":
        return mirrored(*arguments, *flags)
    result = mirrored(*arguments, *flags, "--to-dir", directory)
    opfit("mirror", *arguments, "--from-dir", directory)
    return result


def profile(directory, **spec):
    document = {"apiVersion": "opfit.dev/v1alpha1", "kind": "Profile", "metadata": {"name": "p"}, "spec": spec}
    return write(directory / "profile.yaml", document)
