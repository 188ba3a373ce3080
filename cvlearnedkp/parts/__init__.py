"""Object parts: semantic keypoints that match across objects and views (Kwon et al.)."""
