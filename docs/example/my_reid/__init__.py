"""An outside package that extends rvsl."""
