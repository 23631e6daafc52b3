"""Studies of a recipe or a model: many trials that end in one table."""
