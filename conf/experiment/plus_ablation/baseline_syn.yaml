# @package _global_
# The same baseline under RVSL's rules: it reads only the synthetic stream's labels.
defaults:
  - /experiment/plus_ablation/baseline@_global_
  - _self_

method: {name: "Baseline, same trunk"}
setting: {name: synthetic, images: [synthetic_clear, synthetic_hazy]}
