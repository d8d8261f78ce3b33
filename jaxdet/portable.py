"""What a model is being traced for. Layers ask here, as they ask `precision` for their types."""

import jax

# For any export: constant norms are folded into their kernels.
folding = jax.make_user_context(False)
# For runtimes other than XLA: textbook operations take the place of those tuned for it.
plain = jax.make_user_context(False)
