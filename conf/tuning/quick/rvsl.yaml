batch: {vehicles: 8}  # 16 pairs are 32 labelled images
method:
  decoder_width: 16
  # At the released weights the corrected priors give the decoders about 0.1 % of their gradient; these give about 4 %.
  weights: {midc: 0.2, colinear: 0.05, dark_channel: 0.05, total_variation: 0.05}
