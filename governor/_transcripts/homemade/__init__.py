"""Logs that people write themselves, with one JSON line or table row for each iteration."""
