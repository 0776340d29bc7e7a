family: c2f
width: 0.25
units: [[residual], [residual, residual], [residual, residual], [residual]]
max_channels: 1024
activation: silu
