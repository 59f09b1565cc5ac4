# @package _global_
study: Embedding consistency
method:
  name: "RVSL, equal consistency in real haze"
  weights: {real_hazy_embedding_consistency: 1}
