"""Profile intervals, for the MLE and Firth's method."""
