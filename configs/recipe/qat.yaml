# @package _global_
# What qat=true changes: the model is trained already, and only has to get used to rounding.
refit_anchors: false
optimizer:
  learning_rate: 5.0e-5
  weight_decay: 0.0
  ema: 0.3
augment:
  calm: 1.0
