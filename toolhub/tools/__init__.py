"""Tools: defining them, reading their arguments, running them. No Django here."""
