"""What a request is made of, in any format: fields, sources of tensors, and their validation."""
