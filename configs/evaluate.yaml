defaults:
  - common/prediction
  - common/dataset
  - _self_

split: val
confidence: 0.001
out: null  # runs/evaluate, runs/evaluate-2, ...
