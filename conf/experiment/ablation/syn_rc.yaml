# @package _global_
study: Streams
method: {name: "RVSL, Syn+RC", streams: [synthetic, real_clear]}
