"""Deformable DETR, and the parts that make its variants."""

from jaxdet.models.deformable.model import DeformableDetr
from jaxdet.models.deformable.queries import LearnedQueries, Proposals
from jaxdet.models.deformable.readout import RefiningHeads, SharedHeads

__all__ = ["DeformableDetr", "LearnedQueries", "Proposals", "RefiningHeads", "SharedHeads"]
