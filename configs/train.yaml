defaults:
  - common/dataset
  - _self_
  - head: yolo
  - neck: null
  - backbone: mobilenetv2
  - optimizer: muon
  - callbacks: null
  - experiment: null

classes: null         # keep only these
weights: null         # a file or a name to start from; with data= and no backbone=, yolox-nano.
                      # Its head, neck and backbone replace the defaults above, unless you name your own
keep_classes: false   # also find every class of weights=, which then needs no labels
teacher: null         # a model to learn from beside the labels: any that predict takes
teacher_share: null   # the share of each batch that the teacher looks at; by default all. Less is faster
extra_images: null    # a folder of unlabelled images, which the teacher labels
pretrained: true      # ImageNet weights for a timm backbone: true, false, or a local file
image_size: 320       # or [height,width], or auto to fit the objects
epochs: null          # null fits this, batch_size, freeze, validate_every and workers to the data and machine
batch_size: null      # for each device
seed: 0
out: null             # runs/train, runs/train-2, ...
resume: null          # an earlier run's folder
freeze: null          # freeze the backbone down to this stride: 0, 2, 4, 8, 16 or 32
refit_anchors: true   # head=yolo: choose new anchors when its own do not fit the objects
balance: 0.3          # in the loss, a class weighs its rarity to this power...
class_weights: {}     # ...times these: {cyclist:8,pedestrian:4}
thresholds: {}        # the model's default confidence by class: {person:0.4}
tile: false           # train on crops, for large frames with small objects
tile_scale: null      # input pixels per image pixel in a tile
qat: false            # quantisation-aware fine-tuning of weights=
calibrate_scores: true  # at the end, fit best.ckpt so that of the boxes scored near s, about s are right
validate_every: null  # epochs; the last is always validated
patience: null        # stop after this many epochs with no better mAP50-95
callbacks: null       # Lightning's: names from that group, or _target_ entries
transform: null       # your own function of an image, its boxes and their class ids: package.function
workers: null         # loader processes
cache_gb: 1.0         # for decoded images, on each machine
cuda_graph: false     # on one CUDA GPU, replay each step as a CUDA graph; experimental
logger: null          # tensorboard, csv, wandb, mlflow or comet
logger_options: {}    # that logger's arguments

augment:
  mosaic: 0.9       # chance that an image is made of four
  scale: null       # up to 1 + this times larger or smaller: 0.2, and up to 0.7 in a long run
  aspect: 0.1       # up to 1 + this times wider or taller
  shift: 0.1
  flip_lr: 0.5      # chance of mirroring left to right
  flip_ud: 0.0      # chance of mirroring top to bottom
  rotate: 0.0       # up to this many degrees either way
  rotate_90: 0.0    # chance of one, two or three quarter turns
  hue: 0.015        # of a full turn
  saturation: 0.4
  brightness: 0.3
  calm: 0.15        # the last share of the run: no mosaic, and a third of the scaling

trainer:            # arguments of Lightning's Trainer
  accelerator: auto
  devices: 1
  precision: null   # mixed where the hardware makes it faster
