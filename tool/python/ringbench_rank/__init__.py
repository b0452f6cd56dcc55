"""What a rank runs for `--impl`. The binary carries this package, and nothing installs it."""
