"""Designs: training inputs that are chosen, and not drawn at random. `model.designs` reads what the user asks for.

Read `base` first, which says what every design supplies, and then `choose`, which makes the one that was asked for.
"""
