# @package _global_
data: null          # a dataset's folder or index file, or `builtin`
data_format: null   # settles a folder that could be read two ways
drop_classes: []
rename_classes: {}  # {van:car,truck:car} merges
