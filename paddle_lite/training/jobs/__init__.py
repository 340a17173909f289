"""What each value of --job runs."""
