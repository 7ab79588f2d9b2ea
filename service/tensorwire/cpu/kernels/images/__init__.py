"""Resizing images, and thinning out the boxes that a detector finds."""
