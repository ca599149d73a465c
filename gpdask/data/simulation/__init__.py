"""A simulated Holstein-like herd whose true breeding values are known."""
