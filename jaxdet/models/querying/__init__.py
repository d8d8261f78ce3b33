"""The parts of a decoder whose queries refer to places: what DETR's descendants share."""
