"""PatchMatch: from views to depth, normal and confidence maps."""
