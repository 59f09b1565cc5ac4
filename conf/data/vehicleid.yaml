# VehicleID. Its test lists hold 800, 1600, 2400, 3200, 6000 or 13164 vehicles.
defaults: [/data_defaults@_here_, _self_]
name: vehicleid
test_size: 800
validation_share: 0.05
protocol: {same_camera: kept, one_per_vehicle: gallery, trials: 10}
