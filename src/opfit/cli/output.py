"""Data goes to stdout, and everything else to stderr, where text from a manifest cannot steer the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from opfit.system.errors import OperationError

if TYPE_CHECKING:
    from opfit.results.findings import Finding

_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    return re.sub(_CONTROL, lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")
    sys.stderr.flush()


def emit(*texts: str) -> None:
    """As UTF-8 with its own line ends, whatever the locale."""
    if sys.stdout is None:
        raise OperationError("cannot write the output: stdout is closed")
    try:
        # Under PYTHONUNBUFFERED, stdout's own buffer takes a short write for a whole one.
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.writelines(text.encode(errors="backslashreplace") for text in texts)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OperationError(f"cannot write the output: {(error.strerror or 'failed').lower()}") from None


def emit_json(value: Any) -> None:
    emit(json.dumps(value, indent=2) + "\n")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(header), *([printable(str(cell)).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def finding_text(finding: "Finding") -> str:
    place = f"{finding.file}:{finding.line}" if finding.file else ""
    where = " ".join(filter(None, (place, finding.object, finding.path, f"[{finding.code}]")))
    return printable(f"{finding.severity}: {finding.text}\n{'at ' * bool(finding.object)}{where}".replace("\n", "\n  "))


def report(findings: Iterable["Finding"], *, strict: bool = False, status: int = 1) -> None:
    """Print findings, and end the command if one is an error."""
    from opfit.results.findings import as_errors, has_errors

    findings = as_errors(findings) if strict else list(findings)
    for finding in findings:
        say(finding_text(finding))
    if has_errors(findings):
        sys.exit(status)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
