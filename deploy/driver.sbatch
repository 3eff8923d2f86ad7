#!/bin/bash
# Runs the driver as a SLURM job: sbatch deploy/driver.sbatch JOB.toml [options]
# Two minutes before its wall time it stops and goes back into the queue, and the job then resumes.
# Submit it from a shell in which mwee-dask is on the PATH.
#SBATCH --job-name=mwee-dask-driver
#SBATCH --output=mwee-dask-%j.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

out_of_time=
trap 'out_of_time=yes; kill -TERM "$driver"' USR1
trap 'kill -TERM "$driver" 2>/dev/null' TERM
mwee-dask submit "$@" --no-progress &
driver=$!

# A signal ends the wait early. The driver still has to cancel its workers.
while wait "$driver"; status=$?; kill -0 "$driver" 2>/dev/null; do :; done

if [[ $out_of_time && $status != 0 ]]; then
    echo "near the wall time; going back into the queue" >&2
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
