"""Facets: the plain, connected pieces of a part. Where one proves flat, its plane fills what no window could match."""
