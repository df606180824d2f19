"""Past one machine: PostgreSQL keeps the runs, and Temporal says where each is driven."""
