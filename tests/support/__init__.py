"""What tests, benchmarks and the demo share: a real control plane and a real berth, on loopback."""
