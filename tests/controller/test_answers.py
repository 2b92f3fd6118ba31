import msgspec
import pytest

from opfit.cluster.answers import decode_answer
from opfit.data.paths import lookup


def test_only_what_is_too_deep_is_lost():
    deep = b'{"a":' * 50_000 + b'"]}"' + b"}" * 50_000
    first, second, last = decode_answer(b'[%b, %b, {"text": "\\"[[{"}]' % (deep, deep))
    assert (lookup(first, *"a" * 198), second, last) == ({"a": None}, first, {"text": '"[[{'})
    with pytest.raises(msgspec.DecodeError):
        decode_answer(b"[" * 50_000)
