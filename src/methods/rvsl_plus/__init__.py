"""RVSL+, our own recipe under RVSL's rules."""
