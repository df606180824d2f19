"""The one HTTP server of `nodbot serve`. A route is a `Hook` for services, or else `Guarded`."""
