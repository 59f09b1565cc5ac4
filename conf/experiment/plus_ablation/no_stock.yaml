# @package _global_
defaults:
  - override /method: rvsl_plus
study: RVSL+ ingredients
method: {name: "RVSL+, no stock start", stock: false}
