name: muon             # Muon for convolution kernels, AdamW for the rest
learning_rate: 0.002
backbone_factor: null  # each part's rate, relative to that: 1 from a detector, 1.5 from ImageNet, 7 if new
neck_factor: null
tower_factor: null     # the head's inner layers
head_factor: 5.0       # the head's output layers
momentum: 0.85
weight_decay: 0.02
warmup: 0.05           # share of the steps
ema: 0.12              # share of the steps so far that the averaged weights look back over
