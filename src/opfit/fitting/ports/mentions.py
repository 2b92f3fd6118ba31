"""What a value says about a port: that the process listens there, dials it in its own pod, or dials another host."""

import enum
import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from opfit.fitting.entries import Entry
from opfit.results.changes import Site, Span

_ADDRESS = re.compile(
    r"(?P<scheme>[\w+:]+:/{2,3})?(?:[^/@]*@)?(?P<host>\[[^\]]*\]|[^:/@]*|::):(?P<port>[0-9]{1,5})(?:[/?].*)?"
)
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_ANY_HOST = frozenset(("", "0.0.0.0", "[::]", "::", "*", "+", ".", "0"))
_OWN_HOST = re.compile(
    r"localhost|127\.\d+\.\d+\.\d+|\[?(?:::1|\$[({]?(?:\w*(?:POD_?IP|POD_NAME)|HOSTNAME|IP)[)}]?)\]?"
)
_NO_PORTS = re.compile(r"(?:sup|re|ex|im|trans|pass|tele|view|air)ports?$")
_BINDS = frozenset(("listen", "listener", "listening", "bind", "binding", "serve", "serving"))
_PURPOSES = _BINDS | frozenset(
    "metrics metric health healthz healthcheck probe probes liveness readiness webhook webhooks secure insecure "
    "monitoring telemetry pprof profiling profiler debug admission diagnostics".split()
)
_PLAIN = frozenset("port addr address http https grpc tls web server number".split())
_ADDRESSES = frozenset(("addr", "address", "addresses", "ip"))
_HOSTS = _ADDRESSES | {"host", "hostname"}
# Beside a port that is for listening, these name the process's own Service or path.
_PEERS = frozenset(("server", "service", "svc", "endpoint"))
_RANGES = frozenset("min max minimum maximum start starting end range first last base offset count timeout".split())
_OUTWARD = frozenset(
    "target upstream remote kubernetes kubelet node external advertised destination dest nodeport".split()
)
_SECOND_HAND = frozenset("service svc container host client sidecar agent default".split())


class Sets(enum.IntEnum):
    """How sure it is that a value sets a listener."""

    NO = 0
    MAYBE = 1
    SURELY = 2


class Mention(Struct, frozen=True):
    """`is_local` says that it can only mean a port of its own pod. `host` is set where it means another's."""

    port: int
    site: Site
    entry: Entry
    sets: Sets = Sets.NO
    is_local: bool = False
    host: str = ""


def mentions(entries: list[Entry], variables: Mapping[str, Entry] | None = None) -> Iterator[Mention]:
    """`variables` are env vars. A number that an entry takes from one, as in `:$(PORT)`, stands in that var."""
    for entry in entries:
        text, variable = entry.text, None
        if variables and "$" in text:
            numbers = [(use, variables[use[1]]) for use in _VARIABLE.finditer(text) if use[1] in variables]
            for use, variable in [pair for pair in numbers if pair[1].text.isdecimal()][-1:]:
                text = text[: use.start()] + variable.text + text[use.end() :]
        if found := _read(entry, text):
            span, sets, is_local, host = found
            if 0 < (port := int(text[slice(*span)])) < 65536:
                yield Mention(port, variable.site() if variable else entry.site(span), entry, sets, is_local, host)


def _read(entry: Entry, text: str) -> tuple[Span, Sets, bool, str] | None:
    if text.isascii() and text.isdecimal() and len(text) <= 5:
        return ((0, len(text)), *_number(entry)) if _names_port(entry) else None
    if ":" in text and (address := _ADDRESS.fullmatch(text)):
        return address.span("port"), *_address(entry, address["host"], bool(address["scheme"]))
    return None


def _names_port(entry: Entry) -> bool:
    words = entry.words
    if not words or not _RANGES.isdisjoint(words):
        return False
    # `ports: {http: 80}` names it one level up.
    is_listed = len(entry.names) > 1 and entry.names[-2].lower() == "ports"
    is_port = any(word.endswith(("port", "ports")) and not _NO_PORTS.search(word) for word in words)
    return is_port or is_listed or words[-1] in _BINDS or words[-1] in ("addr", "address") or words == ("p",)


def _number(entry: Entry) -> tuple[Sets, bool, str]:
    words = set(entry.words)
    host = _sibling_host(entry)
    if host is not None and host not in _ANY_HOST and _BINDS.isdisjoint(words):
        if not _OWN_HOST.fullmatch(host):
            return Sets.NO, False, host
        return Sets.SURELY if _is_for_listening(entry) else Sets.MAYBE, True, ""
    if not _OUTWARD.isdisjoint(words):
        return Sets.NO, False, ""
    is_sure = _is_for_listening(entry) and _SECOND_HAND.isdisjoint(words) and not entry.loose
    return Sets.SURELY if is_sure else Sets.MAYBE, False, ""


def _address(entry: Entry, host: str, has_scheme: bool) -> tuple[Sets, bool, str]:
    words = set(entry.words)
    is_outward = not _OUTWARD.isdisjoint(words) and _BINDS.isdisjoint(words)
    if host in _ANY_HOST:
        return Sets.NO if is_outward else Sets.MAYBE if entry.loose else Sets.SURELY, True, ""
    if not _OWN_HOST.fullmatch(host):
        return Sets.NO, False, host
    if not _BINDS.isdisjoint(words):
        return Sets.SURELY, True, ""
    if is_outward or has_scheme:
        return Sets.NO, True, ""
    return Sets.SURELY if not _ADDRESSES.isdisjoint(words) and _is_for_listening(entry) else Sets.MAYBE, True, ""


def _is_for_listening(entry: Entry) -> bool:
    if not _PURPOSES.isdisjoint(entry.words):
        return True
    # A plain `port` inside a section is that section's: `metrics.port` listens, and `database.port` may not.
    inside = set() if len(entry.names) < 3 else entry.all_words
    return _PLAIN.issuperset(entry.words) and (not inside or not (_PURPOSES | {"server"}).isdisjoint(inside))


def _sibling_host(entry: Entry) -> str | None:
    """`--db-host` for `--db-port`."""
    stem = tuple(word for word in entry.words if word != "port")
    wanted = _HOSTS if _is_for_listening(entry) else _HOSTS | _PEERS
    for other in entry.section.entries[:500]:
        words = other.words
        if words and words[-1] in wanted and words[:-1] == stem and other is not entry and not other.loose:
            return other.text
    return None
