# @package _global_
# PeopleNet's shape: a ResNet-34 that ends at stride 16, with no neck.
defaults:
  - override /head: gridbox
  - override /backbone: resnet34

image_size: [544, 960]
backbone:
  last_stride: 1
head:
  neck: none
