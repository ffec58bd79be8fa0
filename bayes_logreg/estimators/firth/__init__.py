"""Firth's (1993) method: maximum likelihood under Jeffreys' penalty, which is always finite.

`objective` has the formulas. There can be several optima, so `search` looks around. Intervals
profile the same objective, as in Heinze and Schemper (2002).
"""
