"""Reading tables and meter formats; writing outputs and model files."""
