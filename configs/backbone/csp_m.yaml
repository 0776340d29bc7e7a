family: csp
width: 0.75
depth: 0.67
activation: silu
