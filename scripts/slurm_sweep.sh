#!/bin/bash
# Eight workers that divide one sweep between them. It takes the arguments of `jaxdet sweep`:
#
#   sbatch scripts/slurm_sweep.sh experiments/families_coco.py --data /data/coco --out /shared/coco
#
# Submit it from an environment that has jaxdet. Every node must see the folder --out, on a file
# system whose locks hold across nodes. If time runs out, submit the same command again.
#
#SBATCH --job-name=jaxdet-sweep
#SBATCH --array=1-8
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec jaxdet sweep "$@"
