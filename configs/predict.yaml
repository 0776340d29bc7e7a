defaults:
  - common/prediction
  - _self_

source: null      # an image, a video, a folder, a glob, or a camera's number
confidence: null  # 0.25, unless the model has its own; or by class: {person:0.4}
out: null         # runs/predict, runs/predict-2, ...
draw: true        # write annotated images and videos
font: sans        # Latin, Greek and Cyrillic; for other scripts, a .ttf or .otf file
labels: []        # also write labels: any of coco, yolo and kitti
