"""Searching unlabelled images, and the same-vehicle verdict."""
