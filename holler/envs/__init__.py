"""Simulators in C, registered with Gymnasium."""
