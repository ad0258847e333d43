"""Sessions: deciding, asking, recording and acting for an agent, with no gRPC in it."""
