"""Telling people and services of alerts, pauses and stops."""
