"""The loop of deep agents: play a rollout in several environments, and learn from it."""
