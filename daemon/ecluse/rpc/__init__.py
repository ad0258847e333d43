"""The gRPC face of the sessions."""
