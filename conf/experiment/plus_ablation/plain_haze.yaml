# @package _global_
defaults:
  - override /method: rvsl_plus

study: RVSL+ ingredients
method: {name: "RVSL+, plain haze", haze: {patchiness: 0, tint: 0, noise: 0}}
