"""The genotype store, file readers, quality control and simulation."""
