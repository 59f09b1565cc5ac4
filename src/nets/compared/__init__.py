"""The networks that RVSL is compared with. `docs/comparison.md` lists where each departs from its original."""
