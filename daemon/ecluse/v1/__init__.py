"""The gRPC stubs, generated from protos/ecluse/v1 by protos/generate.py."""
