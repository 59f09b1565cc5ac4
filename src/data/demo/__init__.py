"""A small data set drawn by code. It shows that the pipeline works, and is evidence of nothing else."""
