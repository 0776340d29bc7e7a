checkpoints:  # keeps the best few epochs, beside best.ckpt
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: val/map
  mode: max
  save_top_k: 3
