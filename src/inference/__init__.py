"""Putting a checkpoint to work."""
