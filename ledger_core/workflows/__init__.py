"""Studies, and the steps that give the same bytes on any machine."""
