family: timm
name: ""          # any of timm.list_models() that gives feature maps
last_stride: 2    # 1 ends a ResNet at stride 16, as in PeopleNet
width: 0.25       # these three are for the neck, which follows them
depth: 0.33
activation: relu
