"""The commands on checkpoints. They need no daemon, so they work after one has crashed."""
