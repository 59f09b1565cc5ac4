# @package _global_
study: Real-clear priors
method: {name: "RVSL, no MIDC or CR", weights: {midc: 0, colinear: 0}}
