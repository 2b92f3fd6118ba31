"""Where images are taken from: their own registries, or a directory that stands in for all of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from opfit.objects.reference import Reference
from opfit.registry.crane import Crane
from opfit.registry.failures import Cause, Failure
from opfit.registry.layout import Layout
from opfit.registry.oci import Descriptor
from opfit.registry.transfers import Transfer, asked_name


@dataclass(frozen=True)
class Registries:
    crane: Crane

    def resolve(self, source: Reference) -> str:
        return self.crane.digest(asked_name(source))

    def send(self, source: Reference, digest: str, destination: str) -> None:
        self.crane.copy(f"{source.name}@{digest}", destination)


@dataclass(frozen=True)
class Directory:
    crane: Crane
    layout: Layout

    def resolve(self, source: Reference) -> str:
        return self._image(source, source.digest).digest

    def send(self, source: Reference, digest: str, destination: str) -> None:
        with self.layout.alone(self._image(source, digest)) as path:
            self.crane.push(path, destination)

    def refuse_damage(self, transfers: Iterable[Transfer]) -> None:
        wanted = (self._find(transfer.source, transfer.digest) for transfer in transfers if transfer.is_copied)
        self.layout.refuse_damage(image for image in wanted if image)

    def _find(self, source: Reference, digest: str) -> Descriptor | None:
        return self.layout.holding(digest) if digest else self.layout.named(asked_name(source))

    def _image(self, source: Reference, digest: str) -> Descriptor:
        if image := self._find(source, digest):
            return image
        name = f"{source.name}@{digest}" if digest else asked_name(source)
        fix = "repeat the --to-dir run with the same sources and profiles as this one"
        raise Failure(Cause.NOT_FOUND, f"{self.layout.path} does not hold {name}", fix)


Origin = Registries | Directory
