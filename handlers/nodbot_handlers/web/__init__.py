"""The one HTTP server of `nodbot serve`, and the guards that its hooks share."""
