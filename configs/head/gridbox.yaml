name: gridbox
neck: fusion  # unless neck= or weights= gives another
resize: stretch
coder:
  stride: 16  # or 8, for small objects
layers:
  tower: null  # fuses the levels of a pyramid neck into the one map; by default, if the neck is one
loss:
  kind: quality  # or tao
  box: 2.0
  coverage: 1.0
  ellipse:
    radius: 0.5
    min_radius: 0.75
    dead_zone: 0.0
    keep_shape: false
merging:
  method: nms
  iou: 0.5
  eps: 0.3
  min_coverage: 0.25
  max_detections: 300
