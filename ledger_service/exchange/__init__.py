"""Files from other systems, to and from statements."""
