"""A profile's image mapping as the configuration of a node's runtime. `redirects` derives it; the rest write it."""
