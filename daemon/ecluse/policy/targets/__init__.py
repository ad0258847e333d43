"""What a command really acts on: branches, a cluster's context, a cloud's profile or project."""
