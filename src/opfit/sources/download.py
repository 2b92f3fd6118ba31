"""A source at an http(s) URL, within a limit of time and size."""

import os
import re
import time

from opfit.system.errors import InputError
from opfit.system.limits import MAX_BYTES

_SECONDS = 30


def shown_url(url: str) -> str:
    """The URL for a message: without a password or a query, which is where tokens go."""
    return re.sub(r"//[^/]*@", "//", url).partition("?")[0]


def download(url: str) -> bytes:
    # These take a tenth of the start of a fleet's command, and few need them.
    import http.client
    import urllib.error
    import urllib.request

    name, given = shown_url(url), os.environ.get("OPFIT_URL_TIMEOUT", "")
    seconds = int(given) if given.isdecimal() and int(given) else _SECONDS
    if re.match(r"\w+://[^/]*@", url):
        raise InputError(f"{name}: credentials in a URL are not supported: download the file, and give it on stdin")
    deadline, data = time.monotonic() + seconds, bytearray()
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, headers={"User-Agent": "opfit"}), timeout=seconds
        ) as answer:
            while len(data) <= MAX_BYTES and (piece := answer.read1(2**20)):
                data += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
            if answer.length and len(data) <= MAX_BYTES:
                raise InputError(f"{name}: the connection ended before the whole file had come")
    except urllib.error.HTTPError as error:
        raise InputError(f"{name}: the server answered {error.code} {error.reason}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, TimeoutError):
            raise InputError(f"{name}: timed out after {seconds} seconds; OPFIT_URL_TIMEOUT sets the limit") from None
        why = (
            "not a valid URL"
            if isinstance(cause, http.client.InvalidURL)
            else getattr(cause, "strerror", None) or cause
        )
        raise InputError(f"{name}: cannot be fetched: {why}") from None
    return bytes(data)
