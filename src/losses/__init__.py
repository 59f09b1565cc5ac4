"""Loss terms: tensors in, a scalar out. Call them on float32 tensors, outside autocast."""
