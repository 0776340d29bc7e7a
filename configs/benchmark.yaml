defaults:
  - common/prediction
  - _self_

source: builtin   # images to time on
confidence: null  # 0.25, unless the model has its own
runs: 50          # how many predictions to time
profile: false    # time, FLOPs and parameters layer by layer, for a checkpoint
precision: null   # which to time beside the model: [fp32,fp16,int8], or [] for none. A checkpoint is exported to each
                  # for the occasion, and an export is compared with those of its name in its folder
format: null      # of a checkpoint's exports: onnx or tflite; by default onnx
