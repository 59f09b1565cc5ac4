# @package _global_
study: Real-hazy priors
method: {name: "RVSL, no dark channel", weights: {dark_channel: 0}}
