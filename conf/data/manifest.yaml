name: manifest
root: ???  # the CSV file
domain: null  # of rows that name none: synthetic, real_clear or real_hazy

# Splits that the data lacks are drawn by vehicle. The run's own seed does not change them.
test_share: 0.25
validation_share: 0.1
seed: 0

protocol:
  same_camera: dropped  # or kept: gallery images with the query's vehicle and camera
  average_precision: step  # or trapezoid
  one_per_vehicle: query  # or gallery: the side that gets a single image of each vehicle when sides are drawn
  trials: 1  # more than one redraws the sides, and averages
