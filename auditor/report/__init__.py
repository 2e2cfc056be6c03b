"""What leaves the hospital after an audit. It holds no health data."""
