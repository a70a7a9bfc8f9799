"""What SESA and SCOPE share: the search episode, the corpus behind it, and short answers with their judge."""
