"""The contract for stop conditions, then one file for each."""
