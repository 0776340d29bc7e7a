name: toy
neck: fusion
resize: letterbox
coder:
  stride: 16
layers:
  width: 48
loss: {}
