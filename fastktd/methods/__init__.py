"""The methods, the protocols that they meet, and their names."""
