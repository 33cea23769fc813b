"""Warnings at admission that rest on the watched cluster."""
