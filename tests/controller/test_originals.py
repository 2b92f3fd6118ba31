from random import Random

import msgspec

from opfit.controller.reconciling.desired import desired_states
from opfit.controller.reconciling.originals import FORMAT, Record, changed_fields, restored
from opfit.fitting.context import Context
from tests.support import generate
from tests.support.objects import profile, resources


def test_a_record_leads_back_to_the_original():
    fields = 0
    for seed in range(200 * generate.SCALE):
        random = Random(seed)
        originals = resources(generate.operator(random))
        for original, desire in zip(
            originals, desired_states(originals, profile(generate.profile_spec(random)), Context()), strict=True
        ):
            record = Record(FORMAT, changed_fields(original.body, desire.body, desire.settings))
            stored = msgspec.json.decode(msgspec.json.encode(record), type=Record)
            assert restored(desire.body, stored, lambda *_: False) == original.body
            fields += len(stored.fields)
    assert fields > 1500
