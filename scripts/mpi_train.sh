#!/bin/bash
# One run through Open MPI, with a process for each slot, which takes one GPU. After the hosts come
# the arguments of `jaxdet train`:
#
#   scripts/mpi_train.sh node1:4,node2:4 detr-coco --data /data/coco --out /shared/detr
#
# jaxdet, the data and the working directory must have the same paths on every host.

hosts=$1
shift
# JAX finds this address itself only under Open MPI 4, and only if mpirun runs on the first host.
export JAX_COORDINATOR_ADDRESS=${JAX_COORDINATOR_ADDRESS:-${hosts%%[:,]*}:29500}
exec mpirun --host "$hosts" --bind-to none -x PATH -x JAX_COORDINATOR_ADDRESS jaxdet train "$@"
