"""Suites that are built on one machine and run on another."""
