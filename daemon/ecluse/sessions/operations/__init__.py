"""What an agent asks of a session: each is decided, recorded and carried out."""
