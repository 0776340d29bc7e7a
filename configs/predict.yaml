defaults:
  - common/prediction
  - _self_

source: null      # an image, a video, a folder, a glob, a URL (rtsp://, https://), or a camera's number or device
track: false      # give each object an id that it keeps from frame to frame, and count the objects
timeout: null     # the seconds to wait for a URL to answer, or for its next frame: 10
reconnect: null   # the seconds for which to keep trying a camera that was lost: without end
confidence: null  # 0.25, unless the model has its own; or by class: {person:0.4}
out: null         # runs/predict, runs/predict-2, ...
draw: true        # write annotated images and videos
font: sans        # Latin, Greek and Cyrillic; for other scripts, a .ttf or .otf file
labels: []        # also write datasets of pre-labels, with the images: any of coco, yolo, kitti and label_studio
data: null        # a dataset whose classes and ids the pre-labels take
data_format: null # settles a dataset that could be read two ways
