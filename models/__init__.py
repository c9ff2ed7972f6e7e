"""What is true of chips and kernels. Nothing here imports a solver."""
