"""Genomic prediction for animal breeders."""
