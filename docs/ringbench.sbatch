#!/bin/bash
# Two nodes of eight GPUs, without MPI. Submit it from a folder that the nodes share:
#   sbatch docs/ringbench.sbatch
# Keep --gpus-per-node: with --gpus-per-task, Slurm may hide from NCCL the GPUs that it has to link.
# With containers, run one on each node, so that its ranks share /dev/shm (docs/clusters.md).
#SBATCH --job-name=ringbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00
set -euo pipefail

ringbench=${RINGBENCH:-build/ringbench}

# Without this, srun lets the other tasks run on when one has died.
export SLURM_KILL_BAD_EXIT=1
# Some versions of srun do not inherit it from sbatch.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

srun "$ringbench" doctor
srun "$ringbench" validate --algorithm all --backward
srun "$ringbench" sweep --algorithm zigzag,allgather,ulysses,hybrid --ranks 1,8,16 \
  --seq-len 32k:256k --heads 32 --kv-heads 8 --backward --json "sweep-$SLURM_JOB_ID.json"
