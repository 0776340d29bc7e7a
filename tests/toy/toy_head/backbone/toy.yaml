family: toy
channels: 16
