"""Awkward scalars, read and written as the real kubectl reads them."""

import json

from opfit.codec.emitter import dump
from opfit.codec.loader import load
from tests.support.cli import run

SCALARS = """y Y n N yes No on OFF true True TRUE tRUE false ~ null Null NULL nil 0 -0 +1 007 0644 0o644 089 0x1F 0b101 -0x1 1_000 1_ _1
1e3 1E3 1e+3 1.5e-3 1. .5 -.5 1.0 1.10 1.2.3 1e 0x 0o8 22:22 1:2:3 190:20:30.15 = 2024-12-25 2024-12-25T10:00:00Z 9223372036854775807
123456789012345678901234567890 1,000 +.5 . - +  0.0 00 1e400x v1 <<a NaN inf""".split()
SCALARS.remove("-")
TEXTS = [
    *SCALARS,
    "",
    " a",
    "a ",
    "a: b",
    "# a",
    "- a",
    "-",
    "{a}",
    "*a",
    "&a",
    "!a",
    "%a",
    "@a",
    "a\n",
    "a\n\n",
    "\na",
    "a\tb",
    "a\r\nb",
    "é\u2028\x85",
    "<<",
    ".inf",
    ".NaN",
]
HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"


def by_kubectl(text):
    return json.loads(
        run("kubectl", "annotate", "--local", "--filename=-", "--output=json", "absent-", input=text).stdout
    )["spec"]


def typed(values):
    return [(type(each) is bool, type(each) is str, each) for each in values]


def test_reading():
    text = HEAD + "spec:\n" + "".join(f"- {each}\n" for each in SCALARS)
    assert dict(zip(SCALARS, typed(load(text)["spec"]), strict=True)) == dict(
        zip(SCALARS, typed(by_kubectl(text)), strict=True)
    )


def test_keys_duplicates_and_merges():
    text = (
        HEAD
        + "spec:\n  base: &b {a: 1, b: 2}\n  one: {a: 0, <<: *b, b: 3}\n  two: {!!merge <<: *b}\n  on: x\n  0644: y\n  twice: 1\n  twice: 2\n"
    )
    assert load(text)["spec"] == by_kubectl(text)


def test_writing():
    spec = {"values": TEXTS, "keys": dict.fromkeys(TEXTS, 1), "others": [True, None, 1, 1.5, 10**15]}
    assert by_kubectl(HEAD + dump({"spec": spec})) == spec
