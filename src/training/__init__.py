"""What every method shares: the base module and data module, and a run on Lightning."""
