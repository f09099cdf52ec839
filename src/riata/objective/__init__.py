"""What is minimized: the losses, the penalties, and the certificate of optimality."""
