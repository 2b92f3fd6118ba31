"""How much input opfit reads. Each limit is far above real manifests, and input past it is refused at once."""

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 200
MAX_ALIAS_VALUES = 500_000
MAX_ALIAS_CHARACTERS = MAX_BYTES
