# What compress changes for the runs in which a pruned model recovers.
refit_anchors: false
freeze: 0  # the first layers have lost channels too
