"""Other projects' model files, a module for each kind. No code in a file is ever run."""
