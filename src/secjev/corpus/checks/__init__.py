"""`secjev corpus check`: quality rules, leakage, recomputed policy labels, and review by people."""
