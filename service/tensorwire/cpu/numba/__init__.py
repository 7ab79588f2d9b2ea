"""The compiler, its cache, and the vector primitives that every family of kernels uses."""
