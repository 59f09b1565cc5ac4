"""The life of a run, from its settings to its finished folder."""
