"""The published methods. Each uses only what the manual offers to a method of your own."""
