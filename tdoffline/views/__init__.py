"""Terminal output, charts and the report."""
