"""Assembly only: the command, the server and the demo."""
