# What compress changes for the runs in which a pruned model recovers.
refit_anchors: false
freeze: 2  # later layers have lost channels, and must learn
teacher_share: 0.25  # in the same time, more epochs gain more than a teacher for every image
optimizer:
  learning_rate: 0.004
