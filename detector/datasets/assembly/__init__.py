"""Raw labels, held against their images and made into samples."""
