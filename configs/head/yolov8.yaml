name: yolov8
neck: c2f  # unless neck= or weights= gives another
resize: letterbox
coder:
  strides: [8, 16, 32]
  bins: 16  # for each side of a box; 1, as in YOLO26, gives the distance itself
layers:
  box_channels: 64
  class_channels: 64
  depthwise: true  # the class towers
  activation: silu
loss:
  box: 7.5
  classes: 1.0
  sides: 1.5
  matcher:
    cells: 10  # for each object: those with the highest score^score_power × IoU^overlap_power
    score_power: 0.5
    overlap_power: 6.0
merging:
  method: nms
  iou: 0.6
  eps: 0.3
  min_coverage: 0.25
  max_detections: 300
