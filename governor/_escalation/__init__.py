"""A second opinion on a suspicious run: what is sent, who is asked, and what the answer means."""
