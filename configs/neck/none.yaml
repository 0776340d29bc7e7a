name: none  # the head reads the backbone
