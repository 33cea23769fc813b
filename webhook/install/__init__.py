"""The objects that install berth. deploy/ ships the same ones."""
