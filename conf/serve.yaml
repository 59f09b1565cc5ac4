defaults:
  - gallery
  - _self_

host: 127.0.0.1  # any address but this machine's own demands a token
port: 8000  # 0 takes a free one
token: null  # null makes one where it is needed
output_dir: null  # where answers are kept; null is a folder for this gallery among the user's data
top: 10
false_alarm_rate: 0.05  # the share of absent vehicles that may get any same_vehicle

hydra:
  help:
    header: |
      Keep a search page and its API running, and collect labels from the answers given there.

        python -m src.serve gallery=crops
        python -m src.serve gallery=outputs/passes checkpoint=outputs/cars/checkpoints/best.ckpt host=0.0.0.0
