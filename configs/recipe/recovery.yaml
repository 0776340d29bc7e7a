# What compress changes for the runs in which a pruned model recovers.
refit_anchors: false
freeze: 2  # later layers have lost channels, and must learn
optimizer:
  learning_rate: 0.003
