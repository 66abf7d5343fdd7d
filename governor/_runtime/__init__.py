"""The governor and its runs.

`state.py` is the state machine, and the place to start. A run then goes through `opening`,
`admitting`, `recording` (with `paying`, `judging` and `escalating`) and `closing`.
"""
