"""From a syntax tree to a tree of closures, which holds no state and is shared by all runs."""
