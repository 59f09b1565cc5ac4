# The clear originals of the synthetic set.
name: clear
images: [synthetic_clear]
dehaze: false
