"""The governor and its runs. Read `state.py`, then `decision.py`, then `controller.py`."""
