defaults:
  - common/prediction
  - common/dataset
  - _self_

split: val         # the split to score: val, test or train
confidence: 0.001  # mAP needs the faint boxes too, so a higher value lowers it
out: null          # runs/evaluate, runs/evaluate-2, ...
