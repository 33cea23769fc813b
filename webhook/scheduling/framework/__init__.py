"""Defines what a plugin implements, and the cycle that runs the plugins for one template."""
