import itertools
import os

from bench.harness import compare, growth, in_turns, once
from tests.support import registry as images
from tests.support import tools
from tests.support.objects import workload, write
from tests.support.registry import PrivateRegistry, Registry, Relay

_LOOP = 'to=$1; shift; for image; do crane copy "$image" "$to/${image#*/}" || exit; done'
_AT_ONCE = 'to=$1; shift; for image; do echo "$image" "$to/${image#*/}"; done | xargs -P 8 -L 1 crane copy'


def mirror(opfit, scratch):
    """30 images of three 1 MB layers, beside a shell loop of `crane copy`"""
    numbers = itertools.count()
    with Registry(scratch / "source") as source:
        names = [f"app-{at}:1" for at in range(30)]
        for name in names:
            source.put(name, images.image(*(images.layer(f"{name}-{part}", 2**20) for part in range(3))))

        def copy(delay, by_opfit):
            with (
                Registry(scratch / f"target-{next(numbers)}") as target,
                Relay(source, delay) as far,
                Relay(target, delay) as near,
            ):
                origin, host = (far.host, near.host) if delay else (source.host, target.host)
                references = [f"{origin}/{name}" for name in names]
                if not by_opfit:
                    return once("sh", "-c", _LOOP, "sh", host, *references)
                file = write(scratch / "a.yaml", *(workload({"image": each}) for each in references))
                cost = once(opfit, "mirror", file, "--mirror", host)
                near.requests.clear()
                once(opfit, "mirror", file, "--mirror", near.host if delay else host)
                assert near.writes == [], "a second run uploaded something"
                return cost

        def copy_to_private(by_opfit):
            with PrivateRegistry(scratch / f"target-{next(numbers)}") as target:
                target.log_in(scratch / "docker")
                env = os.environ | {"SSL_CERT_FILE": str(target.authority), "DOCKER_CONFIG": str(scratch / "docker")}
                references = [f"{source.host}/{name}" for name in names]
                file = write(scratch / "a.yaml", *(workload({"image": each}) for each in references))
                ours, peer = (
                    (opfit, "mirror", file, "--mirror", target.host),
                    ("sh", "-c", _LOOP, "sh", target.host, *references),
                )
                return once(*(ours if by_opfit else peer), env=env)

        if tools.docker_registry():
            compare(
                "to docker-registry", *in_turns(lambda: copy_to_private(True), lambda: copy_to_private(False), rounds=3)
            )
        # Real registries are never on loopback, so the delayed figure is the one to keep above 2.
        for title, delay in (("to crane's registry", 0), ("the same, 10 ms away (the figure that counts)", 0.01)):
            compare(title, *in_turns(lambda d=delay: copy(d, True), lambda d=delay: copy(d, False), rounds=7))
        print("  a second run uploaded nothing")

        def shell(script):
            with Registry(scratch / f"target-{next(numbers)}") as target:
                return once("sh", "-c", script, "sh", target.host, *(f"{source.host}/{name}" for name in names))

        parallel, serial = in_turns(lambda: shell(_AT_ONCE), lambda: shell(_LOOP), rounds=3)
        print(f"  bare `crane copy`, 8 at once, is {serial.seconds / parallel.seconds:.1f} times as fast as the loop")

        def carry(megabytes):
            file = write(
                scratch / "a.yaml",
                workload(
                    {"image": source.put(f"large:{megabytes}", images.image(images.layer("l", megabytes * 2**20)))}
                ),
            )
            with Registry(scratch / f"target-{next(numbers)}") as target:
                ways = (
                    ["--mirror", f"{target.host}/a"],
                    ["--to-dir", scratch / "d"],
                    ["--from-dir", scratch / "d", "--mirror", f"{target.host}/b"],
                )
                return max((once(opfit, "mirror", file, *flags) for flags in ways), key=lambda cost: cost.megabytes)

        growth("a layer of 20 to 400 MB", carry(20), carry(400))


BENCHES = {"mirror": mirror}
