"""Values and the pure decision. No I/O and no clock."""
