"""One function per command. The package exports them lazily."""
