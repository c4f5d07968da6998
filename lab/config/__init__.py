"""YAML with positions, its field types, and where this machine keeps and finds things."""
