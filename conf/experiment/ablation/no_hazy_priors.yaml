# @package _global_
study: Real-hazy priors
method: {name: "RVSL, no dark channel or total variation", weights: {dark_channel: 0, total_variation: 0}}
