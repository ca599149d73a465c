# Workers on Slurm, in dask-jobqueue's own format. Copy this, set `queue`, and add to any study:
#   --cluster slurm.yaml --workers 10      (at most 10 jobs at once)
# Add --dry-run first: it prints the memory that the largest task needs, and the job script.
jobqueue:
  slurm:
    # Each job runs one fit per core. The fits of a job share one copy of the genotypes.
    cores: 8
    # For the whole job. A worker starts only as many fits as this holds.
    memory: 16GB
    # Keep the quotes. Short jobs leave the queue sooner; gpdask replaces those that expire,
    # and their chains carry on from checkpoints.
    walltime: "04:00:00"

    # queue: normal                  # the partition: see `sinfo -s`
    # account: my-project
    # job-extra-directives: ["--qos=long", "--constraint=avx512"]

    # Workers use the driver's own Python. Anything else that they need goes here.
    # job-script-prologue: ["module load gcc"]

    # The network that joins login and compute nodes, if the default one does not: see `ip addr`.
    # interface: ib0

    # Scratch on the node. By default $TMPDIR, or else /tmp.
    # local-directory: /scratch/$USER

    # scheduler-options:
    #   interface: eth1              # if the driver's machine has another name for that network
    #   port: 8786                   # if a firewall opens only certain ports
    #   dashboard_address: ":8787"   # a fixed port for your tunnel; it stays on loopback
