"""Puts outcomes into words, with their reasons and with fixes that were tried."""
