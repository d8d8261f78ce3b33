"""Network building blocks that families share."""
