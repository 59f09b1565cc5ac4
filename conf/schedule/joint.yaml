# The synthetic stream alone, then all three in every step.
phases:
  - {share: 1, streams: [synthetic]}
  - {share: 2, streams: [synthetic, real_clear, real_hazy]}
restart_learning_rate: false
