defaults:
  - command
  - _self_
  - haze: paper

source: ???  # a folder of clear images, or a manifest
depth: null  # a folder of depth maps, laid out and named as the images are; null uses the ramp
labels: auto  # where a folder's images carry their vehicle: auto, folders, names or none
# A manifest's own name for a column, as in columns.path=filename.
columns: {path: null, vehicle_id: null, camera_id: null, domain: null, split: null, hazy_path: null, depth_path: null, mask_path: null, view: null, track_id: null, time: null}
seed: 0

hydra:
  help:
    header: |
      Write a hazy twin of each clear image. Run the same command again to continue after an interruption.

        python -m src.synthesize source=clear_crops output_dir=outputs/twins
        python -m src.synthesize source=cars/manifest.csv output_dir=outputs/dense haze.beta=[4,8]
