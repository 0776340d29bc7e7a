name: toy
neck: fusion
resize: letterbox
coder:
  stride: 16
loss: {}
