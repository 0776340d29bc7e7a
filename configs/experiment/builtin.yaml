# @package _global_
# What train does without data=: a small network learns generated shapes from scratch, offline.
defaults:
  - override /backbone: csp_n

image_size: 128
epochs: 12
