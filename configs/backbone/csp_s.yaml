family: csp
width: 0.5
depth: 0.33
activation: silu
