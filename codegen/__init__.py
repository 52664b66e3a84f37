"""From YAML to a checked model to source text. Pure: no CUDA and no arrays."""
