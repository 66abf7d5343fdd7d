"""The governor and its runs. Start with `state.py`, then `engine.py`."""
