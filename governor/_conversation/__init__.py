"""The cycle that makes steps of model calls: record the answered reply, admit, nudge, charge."""
