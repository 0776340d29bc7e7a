defaults:
  - common/prediction
  - _self_

source: builtin   # images to time on
confidence: null
runs: 50
profile: false    # time, FLOPs and parameters layer by layer, for a checkpoint
