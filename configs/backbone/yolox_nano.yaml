family: yolox
width: 0.25
depth: 0.33
depthwise: true
activation: silu
