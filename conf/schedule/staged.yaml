# @package _global_
# The three stages of RVSL's released code.
epochs: 600
schedule:
  phases:
    - {share: 1, streams: [synthetic]}
    - {share: 1, streams: [synthetic, real_clear]}
    - {share: 1, streams: [synthetic, real_hazy]}
  restart_learning_rate: true
