"""Every reason that objects would fail on a cluster, found without touching one. `engine.check` is the way in."""
