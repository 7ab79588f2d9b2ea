"""How ops run on the CPU: their lowerings, the code generator, threads and kernels."""
