"""Runs chains of elementwise operations and folds in one pass over memory.

A `chain` is bound to its arrays and cut into `sweeps`. Each sweep's `space` is covered by tiles,
and its `schedule` lists the loops that the `driver` calls on each tile. At first those are the
`library`'s, one for each operation. Once a chain has done enough work, the `tailor` compiles loops
that each do many of its operations, with the same bits.
"""
