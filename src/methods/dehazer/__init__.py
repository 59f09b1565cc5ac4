"""MPRNet, and `setting=dehaze`."""
