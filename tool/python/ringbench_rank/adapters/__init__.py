"""Libraries' attention in the form that `--impl` takes. A module's name is its built-in name."""
