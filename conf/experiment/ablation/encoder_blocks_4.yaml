# @package _global_
study: Encoder depth
method: {name: "RVSL, encoder of 4 blocks", encoder_blocks: 4}
