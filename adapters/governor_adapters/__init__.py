"""Adapters that put a governor around agent SDKs and frameworks; import the one you need."""
