"""When data may be used."""
