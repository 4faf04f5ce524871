"""Chains, as pure logic.

`rules` reads Oracle's grammar, `plan` indexes a chain, `walk` moves a run on, and `steps` makes the rows of its steps.
"""
