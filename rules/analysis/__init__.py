"""What rules find out about a graph. There is no rule in here."""
