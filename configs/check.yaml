defaults:
  - common/dataset
  - _self_

classes: null    # keep only these
image_size: 320  # box sizes are judged at this input size
out: null        # runs/check, runs/check-2, ...
