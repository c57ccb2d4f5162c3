"""A policy behind a WebSocket."""
