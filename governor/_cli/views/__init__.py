"""The results of the analysis commands, as terminal text, JSON and pages."""
