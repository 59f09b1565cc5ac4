# Synthetic haze: I = J t + A (1 - t), with t = exp(-beta d). Each image draws both from a uniform range.
beta: [1.0, 5.0]
airlight: [0.4, 1.0]
ramp: [0.25, 0.5]  # d at the bottom and the top of an image that has no depth map
