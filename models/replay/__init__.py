"""A core that runs instructions, for checking the closed forms."""
