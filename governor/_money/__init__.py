"""What steps and runs cost, what they may spend, and the line to the store that keeps count."""
