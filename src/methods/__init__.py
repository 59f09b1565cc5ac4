"""A folder for each kind of method: its settings, module, data and callbacks."""
