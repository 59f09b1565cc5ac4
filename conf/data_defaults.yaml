# What every file in data/ starts from.
root: ???
domain: null  # of images that name none: synthetic (clear; we add the haze), real_clear or real_hazy
real_clear: null  # a further folder for that stream
real_hazy: null

# Where images in folders carry their vehicle: auto, folders, names (Market style) or none.
labels: auto  # under root
real_labels: none  # under real_clear and real_hazy
# A manifest's own name for a column, as in data.columns.camera_id=gate; none says that it has no such column.
columns: {path: null, vehicle_id: null, camera_id: null, domain: null, split: null, hazy_path: null, depth_path: null, mask_path: null, view: null, track_id: null, time: null}
shared_ids: null  # whether one id is one vehicle in every domain; null checks that against the images
test_size: null  # which of a public set's test lists, by its number of vehicles

# Splits that the data lacks are drawn by vehicle. The run's own seed does not change them.
test_share: 0.25
validation_share: 0.1
seed: 0

protocol:
  same_camera: dropped  # or kept: gallery images with the query's vehicle and camera
  average_precision: step  # or trapezoid
  one_per_vehicle: query  # or gallery: the side that gets a single image of each vehicle when sides are drawn
  trials: 1  # more than one redraws the sides, and averages
