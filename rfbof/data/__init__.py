"""Reading pictures, finding and fetching datasets, and drawing splits."""
