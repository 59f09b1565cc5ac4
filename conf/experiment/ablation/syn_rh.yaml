# @package _global_
study: Streams
method: {name: "RVSL, Syn+RH", streams: [synthetic, real_hazy]}
