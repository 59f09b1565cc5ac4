# @package _global_
study: Real-clear priors
method: {name: "RVSL, no CR", weights: {colinear: 0}}
