"""The wrappers of toolchains. They run in the image, with its Python and without the rest of the lab."""
