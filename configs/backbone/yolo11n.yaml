family: c2f
width: 0.25
units: [[narrow], [narrow], [nested], [nested]]
max_channels: 1024
widen_early: true
attention: 1
activation: silu
