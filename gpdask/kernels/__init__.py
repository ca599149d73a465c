"""All the numba code: arrays in, arrays out, no I/O, and the GIL released."""
