defaults:
  - gallery
  - _self_

query: ???  # an image, or a folder of them
box: null  # [left,top,width,height] of the vehicle in pixels, if the query is a whole frame
one_vehicle: false  # whether all of the query's images show one vehicle
cameras: null  # search only these, as in [north,south]
after: null  # search only passes from this time on, written as the gallery writes it
before: null
top: 10
false_alarm_rate: 0.05  # the share of absent vehicles that may get any same_vehicle
approximate: false

hydra:
  help:
    header: |
      Find a vehicle among unlabelled images.

        python -m src.search gallery=crops query=car.jpg
        python -m src.search gallery=outputs/passes query=frame.jpg box=[410,220,180,130] cameras=[south] after=2026-01-31T07:45
        python -m src.search checkpoint=outputs/cars/checkpoints/best.ckpt gallery=crops query=wanted output_dir=outputs/found
