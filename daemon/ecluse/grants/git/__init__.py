"""What git needs beyond the paths that its command line names."""
