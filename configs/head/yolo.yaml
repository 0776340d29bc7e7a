name: yolo
neck: pan  # unless neck= or weights= gives another
resize: letterbox
coder:
  strides: [8, 16, 32]
  anchors:  # width and height in pixels, for each stride
    - [[10, 13], [16, 30], [33, 23]]
    - [[30, 61], [62, 45], [59, 119]]
    - [[116, 90], [156, 198], [373, 326]]
loss:
  box: 3.0
  objectness: 1.0
  classes: 0.25
merging:
  method: nms
  iou: 0.6
  eps: 0.3
  min_coverage: 0.25
  max_detections: 300
