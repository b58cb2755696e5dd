"""From a file or a DataFrame to checked trials."""
