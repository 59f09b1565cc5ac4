# @package _global_
# Each method's published recipe, as its file in method/ has it.
scale_name: paper
