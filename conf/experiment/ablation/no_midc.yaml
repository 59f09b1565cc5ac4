# @package _global_
study: Real-clear priors
method: {name: "RVSL, no MIDC", weights: {midc: 0}}
