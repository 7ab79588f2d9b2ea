"""From a graph to a plan: which steps run, what is a view, and how much memory it takes."""
