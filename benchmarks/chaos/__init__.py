"""Calls under repeated faults, judged by what clients were told and what tools really did."""
