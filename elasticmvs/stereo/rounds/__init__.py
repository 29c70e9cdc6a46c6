"""Rounds: plain balls and columns. Windows match only their outlines and their gloss, so the outlines place them."""
