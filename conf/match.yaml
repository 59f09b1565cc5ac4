defaults:
  - gallery
  - _self_

cameras: ???  # [from,to]
min_seconds: null  # the shortest travel time; null is 0 if max_seconds is given, and else no bound
max_seconds: null
false_pair_rate: 0.05  # the share of the pairs that may be two vehicles; 1 pairs all that can be

hydra:
  help:
    header: |
      Pair the passes of two cameras one-to-one, and give their travel times.

        python -m src.match gallery=outputs/passes/manifest.csv cameras=[north,south] max_seconds=120 output_dir=outputs/pairs
