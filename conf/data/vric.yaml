# VRIC.
defaults: [/data_defaults@_here_, _self_]
name: vric
