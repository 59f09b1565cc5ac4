# Vehicle-1M. Its test lists hold 1000, 2000 or 3000 vehicles. The protocol is taken to be VehicleID's.
defaults: [/data_defaults@_here_, _self_]
name: vehicle1m
test_size: 1000
validation_share: 0.02
protocol: {same_camera: kept, one_per_vehicle: gallery, trials: 10}
