# @package _global_
# A controlled experiment, and no recipe: training haze too thin and too plain to cover the test haze.
control_name: thin training haze
haze: {beta: [0.3, 0.8], airlight: [0.8, 1.0]}
augmentation: {brightness: 0, contrast: 0, colour_cast: 0, blur: 0}
