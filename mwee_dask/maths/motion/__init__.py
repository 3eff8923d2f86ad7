"""Motion segmentation: the cut for tracked points, which may have gaps."""
