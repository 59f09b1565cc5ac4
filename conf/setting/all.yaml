# Every image that RVSL sees.
name: all
images: [synthetic_clear, synthetic_hazy, real_clear, real_hazy]
dehaze: false
