"""Studies: from a researcher's file to a commitment on the chain."""
