# @package _global_
study: Real-hazy priors
method: {name: "RVSL, no total variation", weights: {total_variation: 0}}
