"""Reading logs and policies; writing datasets and models."""
