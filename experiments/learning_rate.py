"""Which learning rate suits a short run? Optuna proposes rates, and stops the poor ones early."""

from optuna.distributions import FloatDistribution

from jaxdet import recipes
from jaxdet.studies import Search

experiment = recipes.quickstart().override(steps=600, evaluations=6)
sweep = Search({"optimizer.learning_rate": FloatDistribution(1e-4, 3e-2, log=True)}, trials=10)
