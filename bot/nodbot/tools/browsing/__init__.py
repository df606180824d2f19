"""Reading the web at addresses that nobody vouches for."""
