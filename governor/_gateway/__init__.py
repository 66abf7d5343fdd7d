"""An HTTP relay to model providers, in which every model call is a step of a run."""
