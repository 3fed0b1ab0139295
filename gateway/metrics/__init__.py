"""Prometheus metrics and provider health, summed over the workers of one `guard serve`."""

from gateway.metrics.monitor import Monitor

__all__ = ["Monitor"]
