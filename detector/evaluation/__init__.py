"""COCO mAP, and parity between an export and its checkpoint."""
