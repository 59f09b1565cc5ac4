# root is a CSV file with one row per image.
defaults: [/data_defaults@_here_, _self_]
name: manifest
