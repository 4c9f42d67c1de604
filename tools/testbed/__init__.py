"""A private network with real servers, on which the demo and the benchmark run."""
