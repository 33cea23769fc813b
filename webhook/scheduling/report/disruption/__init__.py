"""Puts drains and outages into words, with how sure each verdict is and with fixes that were tried."""
