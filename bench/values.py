from bench.harness import in_turns, once
from tests.export.values.many import many_components
from tests.export.values.support import ALL, derived


def values(opfit, scratch):
    """`export values` for a chart with so many candidate values, beside one `helm template` of it"""
    for candidates in (200, 2000):
        chart = many_components(scratch / str(candidates), candidates)
        ours, peer = (opfit, "export", "values", chart, *ALL.split()), ("helm", "template", chart)
        cost, one = in_turns(lambda ours=ours: once(*ours), lambda peer=peer: once(*peer), rounds=3)
        title = f"{candidates:,} in {derived(chart, ALL).renders} renders"
        print(f"  {title:26} opfit {cost}   helm {one}   {cost.seconds / one.seconds:5.1f} times as long", flush=True)


BENCHES = {"values": values}
