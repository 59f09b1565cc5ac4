# CityFlow-ReID. Its test identities are withheld, so the test vehicles are drawn from its training set.
defaults: [/data_defaults@_here_, _self_]
name: cityflow
