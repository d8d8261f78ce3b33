#!/bin/bash
# One run on 2 nodes of 4 GPUs, with a process for each GPU. It takes the arguments of `jaxdet train`:
#
#   sbatch scripts/slurm_train.sh detr-coco --data /data/coco --out /shared/detr
#
# Submit it from an environment that has jaxdet. Slurm sends SIGTERM a minute before the time limit,
# and the run saves. A requeued job resumes, as does the same command submitted again.
#
#SBATCH --job-name=jaxdet
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@60
#SBATCH --requeue
#SBATCH --open-mode=append

exec srun --kill-on-bad-exit jaxdet train "$@"
