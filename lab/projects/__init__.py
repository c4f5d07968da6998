"""A folder or a recipe as an ordinary scenario. There is one file for each kind."""
