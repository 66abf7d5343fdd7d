"""What a policy would do to recorded or simulated runs, and what logged runs have cost."""
