"""The spectrum under the empirical distribution of the user's own inputs."""
