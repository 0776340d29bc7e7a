early_stopping:  # as patience=, with more to set
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/map
  mode: max
  min_delta: 0.001
  patience: 10  # validations
