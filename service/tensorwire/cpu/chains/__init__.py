"""Runs chains of elementwise operations and folds in one pass over memory, on any lengths.

A `builder` records a `chain` of instructions. That is one of the `phases`, or is split into several
where a tile cannot hold all the terms of a result. Each time the `runner` runs a phase:

1. `nest` merges and orders the arrays' axes, and sums them up as a pattern, which has no lengths.
2. The pattern finds its `program`. For a new one, the `dataflow` is put in order, and a `schedule`
   lists the loops to call on a tile. At first those are the `library`'s, one for each operation.
   After enough work, loops that each do many operations are compiled, with the same bits.
3. `tiles` are sized for the lengths, and the `driver` calls the loops on each.

Steps 1 and 3 are native, and read the records in `tables`. While the pattern stays the same,
one call of `launch` does them both. Once a chain has run a few times, one of the `replays` keeps
all three steps for all its phases, for as long as the shapes and strides stay the same.
"""
