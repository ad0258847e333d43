"""Sending the trail to journald, syslog or an OpenTelemetry receiver."""
