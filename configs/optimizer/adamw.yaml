defaults: [muon, _self_]

name: adamw
learning_rate: 0.0005
momentum: 0.9
