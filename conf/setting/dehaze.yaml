# The model of setting=clear behind an MPRNet. Each is trained only if no run beside this one has done so.
name: dehaze
images: [synthetic_clear]
dehaze: true
