# Vehicles drawn by our own code. A demo, never evidence.
defaults: [/data_defaults@_here_, _self_]
name: demo
root: null
