"""The message for a Secret that would lose a given value."""

from opfit.generated.given import ValueChange
from tests.support.objects import resources, thing


def test_it_blames_only_the_values_that_the_secret_shows():
    [secret] = resources([thing("v1", "Secret", "auth")])
    change = ValueChange(dropped={("password",): "a", ("logLevel",): "b"}, affected={"auth": {"key"}})
    assert change.refusal(secret, ["key"], {"key": [("password",)]}).message.endswith("you no longer give password")
    assert change.refusal(secret, ["key"], {}).message.endswith("logLevel, and at least one of those sets it")
