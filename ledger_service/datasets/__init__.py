"""Tables of health data, grouped by patient and committed to the chain."""
