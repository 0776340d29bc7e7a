name: c2f         # YOLOv8's, YOLO11's and YOLO26's. An option that is null follows the backbone's key of that name
units: [[narrow], [narrow], [narrow], [nested]]  # in each of its four stages; these are YOLO11n's
width: null
max_channels: null
activation: null  # silu or relu
