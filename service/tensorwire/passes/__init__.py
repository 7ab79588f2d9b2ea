"""Each pass takes a graph, and gives one that computes the same with less work."""
