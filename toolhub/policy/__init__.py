"""Rules in, verdict out: reading a policy file and finding the rules that fit a call."""
