"""From what users write, a program or a pipeline, to a graph."""
