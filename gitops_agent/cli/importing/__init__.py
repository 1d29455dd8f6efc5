"""`agent import`: reads what another tool manages, and prints Sources for it. It writes to no cluster."""
