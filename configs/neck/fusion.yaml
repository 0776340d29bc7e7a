name: fusion      # one map, for a head of one stride. An option that is null follows the backbone's key of that name
width: null
activation: null  # silu or relu
