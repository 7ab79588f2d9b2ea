"""Programs with loops, and what a program costs when its text or its lengths are new."""
