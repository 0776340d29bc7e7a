# @package _global_
model: null           # a .ckpt, .pt, .onnx or .tflite file, a run's folder, or a name from `detector models`
image_size: null      # the model's own; an export of fixed shape takes no other
threads: null         # every core
class_names: null     # for a file that does not name its classes
classes: null         # only these, by name or index
merge: null           # nms, dbscan, hybrid or none, or by class: {person:dbscan}. The model's own
iou: null             # NMS's threshold. This and the next three default to the model's own
eps: null             # DBSCAN's neighbours lie within this 1 - IoU
min_coverage: null    # the summed score that a DBSCAN cluster needs
max_detections: null
tta: null             # test-time augmentation: off, unless one of the next two is given
tta_scales: null      # [1.0, 0.83, 0.67]
tta_flips: null       # none, lr or ud for each scale; by default every second view is lr
tile: null            # on for a model trained with tile=true, or when tile_scale is given
tile_scale: null      # input pixels per image pixel in a tile
