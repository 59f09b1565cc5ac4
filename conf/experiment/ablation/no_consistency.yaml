# @package _global_
study: Embedding consistency
method: {name: "RVSL, no embedding consistency", weights: {embedding_consistency: 0, real_hazy_embedding_consistency: 0}}
