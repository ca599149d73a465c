"""One module for each genotype format."""
