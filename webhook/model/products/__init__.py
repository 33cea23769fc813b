"""Holds what berth knows of particular autoscalers, operators and add-ons. Each entry names its upstream source."""
