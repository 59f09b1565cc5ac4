# Vehicles drawn by our own code. A demo, never evidence.
defaults: [manifest, _self_]
name: demo
root: null
