"""One fitter for each kind of problem. `choice` decides among them."""
