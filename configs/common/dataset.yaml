# @package _global_
data: null          # a dataset's folder, index file or zip, or `builtin`
data_format: null   # settles a folder that could be read two ways
drop_classes: []
rename_classes: {}  # {van:car,truck:car} merges
missing_labels: null   # background or skip: what an image with no label file is
box_format: null       # xywh, xyxy or cxcywh: what a box's four numbers are, if not what the format says
crowd_boxes: null      # ignore or objects: what boxes marked as crowd or difficult are
stated_sizes: null     # scale or ignore: what to do where a label file states another size than its image has
yolo_rows: null        # polygons or keypoints: what YOLO rows of more than five numbers hold
yolo_names: null       # own or joined: whose names hold in YOLO exports that one data.yaml joins
unlabelled_classes: null  # ignore or background: what a class is in a dataset of data=[a,b] that does not label it
unreadable_images: stop  # skip leaves out images that cannot be decoded
doubtful_labels: stop  # accept goes on where labels only look misread
