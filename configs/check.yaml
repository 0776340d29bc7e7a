defaults:
  - common/dataset
  - _self_

classes: null      # keep only these
model: null        # also rank the labels with which this model disagrees
class_names: null  # the model's classes, where it does not name them as the dataset does
threads: null      # for the model: every core
image_size: null   # box sizes are judged at this input size: the model's own, or else 320
out: null          # runs/check, runs/check-2, ...
