#!/usr/bin/env bash
# The driver as a job of its own, for sites that end long processes on the login node.
# With gpdask's environment active:
#   sbatch deploy/driver.sbatch cv herd.zarr proofs.csv --trait milk --out run --cluster slurm.yaml
# If it runs out of time, submit the same line again: only what is missing is done.
#SBATCH --job-name=gpdask-driver
#SBATCH --output=gpdask-%j.log
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=2-00:00:00
# A minute's notice, in which the driver cancels its workers.
#SBATCH --signal=B:TERM@60

# exec, so that gpdask itself receives that signal.
exec gpdask "$@"
