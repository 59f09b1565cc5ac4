# Synthetic and real haze.
name: haze
images: [synthetic_hazy, real_hazy]
dehaze: false
