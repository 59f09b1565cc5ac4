# @package _global_
# Supervised training. Add method= and setting= for the paper's comparison.
defaults:
  - override /method: baseline
