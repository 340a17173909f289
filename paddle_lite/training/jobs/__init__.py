"""The values of --job other than `train`."""
