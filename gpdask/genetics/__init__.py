"""Relationships, variance components, pedigrees and SNP sets."""
