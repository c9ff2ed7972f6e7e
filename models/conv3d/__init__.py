"""Forward Conv3D: the Conv3DV2 operator and the high-level Conv3D API."""
