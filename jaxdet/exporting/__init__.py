"""Bundles that run without jaxdet: StableHLO for JAX, and ONNX for onnxruntime."""

from jaxdet.exporting.bundle import Export, check_request, write_bundle

__all__ = ["Export", "check_request", "write_bundle"]
