"""Parsing, help, and a file for each command."""
