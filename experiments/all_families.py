"""How accurate is each family after the same few minutes on your data, and how soon?

Each has its own small-data recipe. Give --data PATH, and `minutes=N` for another budget. On data
without masks, mask-rcnn is faster-rcnn and trains once. To plot AP against latency:

    jaxdet profile sweeps/all_families/*,seed=0 --data PATH --out latency.png
"""

from jaxdet import recipes

budget = {"minutes": 10, "evaluations": 4}
experiment = recipes.detr().override(budget)
families = [name for name in recipes.RECIPES if f"{name}-coco" in recipes.RECIPES]
sweep = [{"experiment": name, "name": name, **budget} for name in families]
