"""Where spending, runs and kills are kept: one contract, three back ends."""
