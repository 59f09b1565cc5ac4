# VERI-Wild 1.0. Its test lists hold 3000, 5000 or 10000 vehicles.
defaults: [/data_defaults@_here_, _self_]
name: veriwild
test_size: 3000
validation_share: 0.02
