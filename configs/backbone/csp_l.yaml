family: csp
width: 1.0
depth: 1.0
activation: silu
