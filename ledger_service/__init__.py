"""One hospital's service. Each package holds its own tables, logic and routes."""
