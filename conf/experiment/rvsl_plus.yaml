# @package _global_
# Our most accurate recipe. Like RVSL, it reads no identity labels of the real streams.
defaults:
  - override /method: rvsl_plus
