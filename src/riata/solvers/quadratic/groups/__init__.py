"""The solvers for a penalty on groups. `choice` chooses among them."""
