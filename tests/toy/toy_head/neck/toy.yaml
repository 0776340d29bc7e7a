name: toy
channels: 48
