"""The emulated classroom behind scripts/bench."""
