# For the one-machine Slurm that local-slurm.sh starts.
jobqueue:
  slurm:
    cores: 1
    memory: 2GB
    walltime: "00:30:00"
    queue: main
    scheduler-options:
      # With the scheduler on loopback, the workers listen there too.
      host: 127.0.0.1
