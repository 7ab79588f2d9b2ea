"""Turns formulas over vectors into machine code, through portable LLVM IR."""
