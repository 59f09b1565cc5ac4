"""From videos and folders of frames to the best crops of each pass."""
