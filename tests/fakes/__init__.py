"""Stand-ins for outside services. They listen on loopback, and refuse what the real ones refuse."""
