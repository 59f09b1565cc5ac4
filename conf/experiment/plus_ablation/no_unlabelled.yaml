# @package _global_
defaults:
  - override /method: rvsl_plus

study: RVSL+ ingredients
method: {name: "RVSL+, no unlabelled streams", streams: [synthetic], cluster_distance: 0}
