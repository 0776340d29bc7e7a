learning_rate:  # written to the logger, or else to a CSV file under logs/
  _target_: pytorch_lightning.callbacks.LearningRateMonitor
  logging_interval: step
