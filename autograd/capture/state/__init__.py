"""What a traced function reads from outside becomes a guard or an input. What it changes becomes an effect."""
