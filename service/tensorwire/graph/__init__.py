"""What is asked: fields and tensors, the op contract, and the steps that they become."""
