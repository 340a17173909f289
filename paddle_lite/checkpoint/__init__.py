"""Saving and loading models, and the save_dir that holds them."""
