family: csp
width: 1.25
depth: 1.33
activation: silu
