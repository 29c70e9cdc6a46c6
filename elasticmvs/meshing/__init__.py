"""From points to a surface. Arrays in, arrays out."""
