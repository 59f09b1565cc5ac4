# @package _global_
study: Encoder depth
method: {name: "RVSL, encoder of 3 blocks", encoder_blocks: 3}
