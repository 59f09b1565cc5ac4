# The authors' three stages.
phases:
  - {share: 1, streams: [synthetic]}
  - {share: 1, streams: [synthetic, real_clear]}
  - {share: 1, streams: [synthetic, real_hazy]}
restart_learning_rate: true
