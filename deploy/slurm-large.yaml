# Whole nodes, for tens of thousands of animals, where one GBLUP fit holds many gigabytes.
# slurm.yaml explains the settings.
jobqueue:
  slurm:
    cores: 32
    memory: 240GB
    # A relationship matrix is factorised in one go, so the walltime must outlast one GBLUP fit.
    walltime: "24:00:00"
    # Ask for the whole node and all of its memory. `memory` above then only tells gpdask how much that is.
    job-directives-skip: ["--mem"]
    job-extra-directives: ["--exclusive", "--mem=0"]
