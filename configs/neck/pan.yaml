name: pan         # YOLOv5's and YOLOX's. An option that is null follows the backbone's key of that name
width: null
depth: null
activation: null  # silu or relu
depthwise: null
