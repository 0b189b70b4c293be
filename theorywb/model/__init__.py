"""The formula language, kernels and densities, and their structure."""
