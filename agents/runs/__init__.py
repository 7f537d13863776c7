"""The built-in agent: a model that calls tools, turn by turn, under the same governance."""
