"""Users' data, checked and cut into batches."""
