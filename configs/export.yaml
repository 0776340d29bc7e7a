defaults:
  - common/dataset
  - _self_

model: null             # a checkpoint, a run's folder, a YOLO .pt, or a name from `detector models`
format: null            # onnx or tflite; by default from out= or target=, or else onnx
precision: null         # fp32, fp16 or int8; by default fp32 for ONNX and int8 for TFLite
target: null            # raw, yolov8, yolov5, detections, peoplenet, deepstream or frigate
image_size: null        # the model's own
out: null               # a file or a folder; by default the checkpoint's run, or else runs/export
calibration: null       # int8: other images to calibrate on than those of data=
calibration_images: null  # int8: how many of them; by default 32
opset: null             # ONNX: from 11 to 20; by default 17
dynamic: false          # ONNX: any batch and size
symmetric: false        # int8 ONNX in the form that TensorRT takes, which target=deepstream always has
input_type: null        # int8 or uint8, for an int8 TFLite file with target=raw
confidence: null        # a file with NMS: the lowest score that it reports; by default 0.001
max_detections: null    # the model's own
thresholds: null        # the file's default confidence: one number, {person:0.4}, or auto for each class's best F1
sample: false           # also write FILE.sample.npz: one input and its outputs

parity:
  enabled: true
  images: 500                  # at most
  min_detections: 10           # with fewer from the checkpoint, nothing is proven
  size_map_kept: 0.25          # at another image_size, the checkpoint must keep this share of its mAP
  float_map_change: 0.001
  int8_map_kept: 0.95          # an int8 file must keep this share of the mAP...
  int8_map_loss: 0.01          # ...or lose less than this
  float_agreement: 0.98        # the share of detections that must match
  int8_agreement: 0.85
  fp32_candidate_error: 0.001  # in score, and as a share of the input's side in box
  fp16_candidate_error: 0.05
