"""Who is calling: the site's CA, tokens, and the gate in front of every route."""
