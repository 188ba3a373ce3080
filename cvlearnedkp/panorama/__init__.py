"""Stitching: links between frames, then cameras, then the picture."""
