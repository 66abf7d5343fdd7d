"""A store's runs and budgets as pages, as JSON and as Prometheus metrics."""
