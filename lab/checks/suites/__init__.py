"""Test runners: how to ask each for its tests, and how to read what it says of them."""
