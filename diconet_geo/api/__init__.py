"""What stands behind the front door: checking a call, and finding tasks and saved models."""
