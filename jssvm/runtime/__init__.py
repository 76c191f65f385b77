"""Utilities for all layers: arrays, pytrees, devices, size limits and checks of options."""
