"""`berth fetch`: the only code that downloads what manifests name. No other command imports it."""
