"""Who is sensitive to outages: building the table, learning from it, and ranking customers to call."""
