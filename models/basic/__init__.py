"""Conv2D and Gemm of CANN's basic API."""
