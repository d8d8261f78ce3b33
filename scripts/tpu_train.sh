#!/bin/bash
# One run on every worker of a Cloud TPU slice. After its name and zone come the arguments of
# `jaxdet train`:
#
#   scripts/tpu_train.sh my-slice us-central2-b detr-coco --data /mnt/coco --out /mnt/runs/detr
#
# Every worker needs jaxdet, "jax[tpu]" and the data. Put --out on a file system that all share and
# that outlives them, since any worker may be the one that writes.

name=$1 zone=$2
shift 2
exec gcloud compute tpus tpu-vm ssh "$name" --zone "$zone" --worker all \
    --command "$(printf '%q ' jaxdet train "$@")"
