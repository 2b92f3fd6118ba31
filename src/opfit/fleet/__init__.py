"""Many releases on several clusters, from one file."""
