defaults:
  - common/dataset
  - _self_

model: null         # a checkpoint or a run's folder. Its own training data is used, unless you give data=
speedup: null       # the int8 file is this many times as fast, and smaller by more than that
max_mb: null        # it takes at most this many megabytes, of 1,000,000 bytes
max_ms: null        # its network takes at most this many milliseconds, on one thread of this machine
steps: null         # of pruning, each with a recovery; by default from 1 to 4, by how far there is to go
epochs: null        # of recovery, over all steps; by default in proportion to the model's own run
qat: auto           # end with quantisation-aware training: true, false, or auto if int8 loses accuracy
out: null           # runs/compress, runs/compress-2, ...
resume: null        # the folder of a compression that was interrupted

# These are train's keys, for the recovery. The first four default to those of the model's own run.
batch_size: null
augment: {}
balance: null
class_weights: {}
seed: 0
workers: null
cache_gb: null
extra_images: null  # a folder of unlabelled images, which the model labels
optimizer: {}
trainer: {}
