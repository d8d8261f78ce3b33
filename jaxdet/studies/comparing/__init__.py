"""From run folders to statistics over their seeds."""
