"""Models of a table that are fitted once, and then fill rows that they have not seen."""
