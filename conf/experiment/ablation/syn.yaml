# @package _global_
study: Streams
method: {name: "RVSL, Syn", streams: [synthetic]}
