family: csp
width: 0.25
depth: 0.33
activation: silu
