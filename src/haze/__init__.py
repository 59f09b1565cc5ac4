"""The physics of haze: rendering it, and the priors that measure it."""
