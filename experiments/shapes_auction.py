"""DETR on the built-in shapes, matched by auction instead of the Hungarian method."""

from jaxdet import matching, recipes

experiment = recipes.detr_tiny().override({"model.criterion.matcher": matching.auction})
