"""Whole-chip GEMM as MatMulV3's base kernel."""
