#!/usr/bin/env bash
# Installs the last commit as users do, with no constraints, and uses it away from the checkout.
# usage: scripts/check_install.sh [PYTHON]
set -euo pipefail
python=${1:-python$(cat "$(dirname "$0")/../.python-version")}
url=git+file://$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export XDG_CACHE_HOME=$scratch/cache

cat > study.py <<'END'
from jaxdet import recipes

experiment = recipes.quickstart()
sweep = [{"seed": seed} for seed in range(2)]
END

"$python" -m pip wheel --quiet --no-deps --wheel-dir wheels "$url"
for source in wheels/*.whl "$url"; do
  rm -rf env runs sweeps
  "$python" -m venv env
  env/bin/pip install --quiet --no-compile "$source"
  env/bin/jaxdet --version
  env/bin/jaxdet train quickstart steps=20
  env/bin/jaxdet sweep study.py steps=20
  test -s sweeps/study/report/report.html
  echo "$source works on $(env/bin/python --version)."
done
