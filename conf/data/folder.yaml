# Your own images: one sub-folder per vehicle, or Market-style names.
defaults: [/data_defaults@_here_, _self_]
name: folder
root: null
real_labels: auto
