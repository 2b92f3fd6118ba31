"""The values that make upstream's own chart render fitted, found by experiment.

`goal` says what has to change. `scalars`, `sections` and `switches` put markers in candidate keys and turn where they
land into proposals. `derive` chooses among those, and keeps what a real render confirms.
"""
