"""The loop detector: no I/O, no clock, and only hashes and counts in its state.

Start at `judge`. A step passes through these, in order:

Read it       `arguments`, `rendering` and `noise` make comparable text, `fingerprints` hashes it,
              and `cues` and `needs` read its everyday words.
Compare it    `comparison` holds each call against `memory` and gives one of the `findings`.
              `novelty` measures what it adds. `envelope`, `fields` and `drift` learn the noise.
Suspect it    `suspicion` counts steps that add nothing. It asks or nudges, and never halts.
Weigh it      `evidence` sets aside what is `intended` and adds the rest to `signals`. `ladder`
              turns their sum into a nudge or a halt. `fixed_rules` are the optional counts.
Say it        `wording` gives the reason, the nudge and the evidence.
"""
