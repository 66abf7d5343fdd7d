"""What the terminal, the reports, the dashboard and notifications share in showing things."""
