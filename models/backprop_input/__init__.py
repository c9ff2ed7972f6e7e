"""Conv3DBackpropInput and Conv3DTranspose."""
