"""Conv3DBackpropFilter."""
