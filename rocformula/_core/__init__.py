"""Numerical kernels: arrays in, frozen dataclasses out."""
