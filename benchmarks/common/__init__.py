"""Data generators and utilities that the benchmark scripts import."""
