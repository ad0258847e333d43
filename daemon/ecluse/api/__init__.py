"""Requests, results and their wire form. Clients import this, so it imports no service code."""
