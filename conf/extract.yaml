defaults:
  - command
  - _self_
  - trainer: default

source: ???  # a video, a folder of frames, or a folder of either
start: null  # the time of the first frame, or {cam1:TIME,cam2:TIME}; null counts seconds from 0
fps: null  # of a folder of frames, which otherwise has no times
crops: 4  # the most for each pass
classes: null  # the names or numbers of the boxes to keep, as in [car,van]; null keeps vehicles
detections: null  # a file or folder of MOT, YOLO, COCO or VOC boxes; null runs the detector
first_frame: null  # the number that they give the first frame; null is 0 if they have a frame 0, and else 1
detector: facebook/detr-resnet-50  # an object detector on the Hugging Face Hub, or its folder
detector_size: 480  # it sees the frame's shorter side at this many pixels or fewer
looks_per_second: 5  # how often it runs while anything moves

hydra:
  help:
    header: |
      Cut the best few crops of each passing vehicle out of footage. Run the same command again to continue, or to add videos.

        python -m src.extract source=videos start=2026-01-31T07:45:00 output_dir=outputs/passes
        python -m src.extract source=cam1.mp4 detections=cam1.txt output_dir=outputs/passes
