"""What a detector gets wrong, as figures and as a page. No JAX."""

from jaxdet.analysis.findings import Findings, examine

__all__ = ["Findings", "examine"]
