"""Local and SLURM clusters, and the supervision of their jobs."""
