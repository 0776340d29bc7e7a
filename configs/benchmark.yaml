defaults:
  - common/prediction
  - _self_

source: builtin   # images to time on
confidence: null  # 0.25, unless the model has its own
runs: 50          # how many predictions to time
profile: false    # time, FLOPs and parameters layer by layer, for a checkpoint
