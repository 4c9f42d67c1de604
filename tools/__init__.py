"""Programs around the daemon: the control command, the demo and the benchmark."""
