defaults:
  - timm
  - _self_

name: resnet34.a1_in1k
