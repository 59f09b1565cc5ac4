# VeRi-776, scored as its official script does.
defaults: [/data_defaults@_here_, _self_]
name: veri
protocol: {average_precision: trapezoid}
