batch: {vehicles: 8, real_images: 6}  # 16 pairs are 32 labelled images
optimizer: {name: adamw, lr: 8.0e-4, new_layer_factor: 4, weight_decay: 0.05}
method:
  decoder_width: 16
  discriminator_width: 16
  consistency_embedding: after_neck
  weights:
    embedding_consistency: 1.5
    real_hazy_embedding_consistency: 0.00667  # of that. More pulls real hazy images towards twins that rank worse than they do.
    # At the released weights the corrected priors give the decoders about 0.1 % of their gradient.
    midc: 0.2
    colinear: 0.05
    dark_channel: 0.05
    total_variation: 0.05
