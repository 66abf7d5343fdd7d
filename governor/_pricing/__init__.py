"""From tokens to dollars."""
