defaults: [muon, _self_]

name: sgd  # with Nesterov's momentum
learning_rate: 0.008
momentum: 0.9
weight_decay: 0.0005
