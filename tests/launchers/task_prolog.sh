#!/bin/sh
# Makes each of Slurm's nodes a host of its own to the simulator, which gives each its own GPUs.
echo "export NCCL_HOSTID=$SLURMD_NODENAME"
# Open MPI names its shared memory for the host and the local rank, which the two nodes have alike.
echo "export OMPI_MCA_btl_vader_backing_directory=/run/tmp/$SLURMD_NODENAME"
