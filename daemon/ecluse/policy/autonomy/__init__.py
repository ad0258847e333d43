"""What `autonomous` must know before it lets a command reach the network unasked."""
