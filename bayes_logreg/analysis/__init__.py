"""Questions that take several fits: comparison, steadiness, sensitivity and checks."""
