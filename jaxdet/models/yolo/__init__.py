"""YOLO, and the heads of three of its generations."""
