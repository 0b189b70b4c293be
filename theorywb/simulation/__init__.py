"""Learning curves by Monte Carlo. Nothing here uses a spectrum, so that it can judge one."""

from theorywb.simulation.run import simulate, simulate_problem

__all__ = ["simulate", "simulate_problem"]
