from bench.harness import compare, in_turns, once
from tests.export.values.many import many_components
from tests.export.values.support import ALL, derived


def values(opfit, scratch):
    """`export values` for a chart with so many candidate values, beside one `helm template` of it"""
    for candidates in (200, 2000):
        chart = many_components(scratch / str(candidates), candidates)
        ours, peer = (opfit, "export", "values", chart, *ALL.split()), ("helm", "template", chart)
        costs = in_turns(lambda ours=ours: once(*ours), lambda peer=peer: once(*peer), rounds=3)
        compare(f"{candidates:,} in {derived(chart, ALL).renders} renders", *costs)


BENCHES = {"values": values}
