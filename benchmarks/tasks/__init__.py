"""The `tasks` benchmark: how many small programming tasks the agent solves with a real model."""
