"""P(T <= y | x) = G((h(y) - mean(x)) / scale(x)), for an unknown increasing step function h."""
