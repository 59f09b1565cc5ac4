"""Validation and test scores."""
