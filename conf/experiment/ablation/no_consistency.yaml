# @package _global_
study: Embedding consistency
method: {name: "RVSL, no embedding consistency", weights: {embedding_consistency: 0}}
