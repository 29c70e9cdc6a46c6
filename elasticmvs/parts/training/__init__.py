"""Training the network, with no labels but what the project's own PatchMatch finds."""
