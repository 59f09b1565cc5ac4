# @package _global_
study: Encoder depth
method: {name: "RVSL, encoder of 1 block", encoder_blocks: 1}
