"""Search indexes, and ranking their pictures for a query."""
