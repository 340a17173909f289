"""What configs and providers share: v1's imports, and messages that point into a user's code."""
