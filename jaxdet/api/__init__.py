"""The calls that join models, weights, data and the trainer. Each imports only what it needs."""
